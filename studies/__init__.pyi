from .fingerprint.classifier import Classifier as Classifier
from .fingerprint.study import study_fingerprints as study_fingerprints
from .summary import summarise as summarise
from .team.study import study_team as study_team
