from .pipeline import run_recipe as run_recipe
from .recipe import Recipe as Recipe
from .recipe_files import load_recipe as load_recipe
