from .grpo import train_grpo as train_grpo
from .sft import train_sft as train_sft
from .vectors import extract_vectors as extract_vectors
