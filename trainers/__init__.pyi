from .grpo.train import train_grpo as train_grpo
from .preferences.train import train_dpo as train_dpo
from .sft.train import train_sft as train_sft
from .vectors.extraction import extract_vectors as extract_vectors
