from .config import Recipe as Recipe
from .pipeline.run import run_recipe as run_recipe
from .pipeline.run import tune_recipe as tune_recipe
from .recipe.loading import load_recipe as load_recipe
