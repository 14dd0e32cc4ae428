from .fingerprint.audit import audit_anonymity as audit_anonymity
from .fingerprint.bias import identity_bias as identity_bias
from .fingerprint.classifier import Classifier as Classifier
from .fingerprint.rivals import Rivals as Rivals
from .fingerprint.study import study_fingerprints as study_fingerprints
from .summary import summarise as summarise
from .team.study import study_team as study_team
