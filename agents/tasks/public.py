"""The public tasks that load by name."""

from dataclasses import dataclass

PAPER_BBH = (
    "formal_fallacies",
    "logical_deduction_five_objects",
    "tracking_shuffled_objects_five_objects",
    "causal_judgement",
    "web_of_lies",
)


@dataclass(frozen=True)
class Dataset:
    path: str
    """Its name on the hub, or the URL of its JSON files with `{}` for the split."""
    subsets: tuple[str, ...] = ()
    test: str = "test"
    train: str | None = None
    """None if it has only one split, which is then divided as a file is."""


PUBLIC = {
    "gsm8k": Dataset("openai/gsm8k", ("main",), train="train"),
    "gsm_hard": Dataset("reasoning-machines/gsm-hard", test="train"),
    "math500": Dataset("HuggingFaceH4/MATH-500"),
    "mmlu": Dataset("cais/mmlu", ("all",)),
    "mmlu_pro": Dataset("TIGER-Lab/MMLU-Pro"),
    "arc_challenge": Dataset("allenai/ai2_arc", ("ARC-Challenge",), train="train"),
    "bbh": Dataset("lukaemon/bbh", PAPER_BBH),
    "realfp": Dataset(
        "https://raw.githubusercontent.com/allenai/fermi/40c82fc2a4a0bb2087acdebbf28204efaf38573d"
        "/data/realFP/{}_realfp.json",
        train="train",
    ),
    "cnn_dailymail": Dataset("abisee/cnn_dailymail", ("3.0.0",), train="train"),
}
