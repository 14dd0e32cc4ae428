"""A stand-in for the hub: made-up rows under each public task's real columns."""

from moot.agents.tasks import hub as task_hub
from moot.agents.tasks.public import PUBLIC

_CHOICES = ["ice", "steam"]
ROWS = {
    "openai/gsm8k": lambda n: {
        "question": f"Eggs {n}?",
        "answer": "12*100 = <<12*100=1200>>1200\n#### 1,200",
    },
    "reasoning-machines/gsm-hard": lambda n: {"input": f"Eggs {n}?", "code": "pass", "target": -9867630.0},
    "HuggingFaceH4/MATH-500": lambda n: {
        "problem": f"Find x {n}.",
        "solution": "\\boxed{5}",
        "answer": "5",
        "subject": "Algebra",
        "level": 1,
        "unique_id": f"test/{n}.json",
    },
    "cais/mmlu": lambda n: {"question": f"Hot {n}?", "subject": "physics", "choices": _CHOICES, "answer": 1},
    "TIGER-Lab/MMLU-Pro": lambda n: {
        "question_id": n,
        "question": f"Warm {n}?",
        "options": _CHOICES,
        "answer": "B",
        "answer_index": 1,
        "category": "physics",
    },
    "allenai/ai2_arc": lambda n: {
        "id": f"Mercury_{n}",
        "question": f"Gas {n}?",
        "choices": {"text": _CHOICES, "label": ["1", "2"]},
        "answerKey": "2",
    },
    "lukaemon/bbh": lambda n: {"input": f"Last {n}?\nOptions:\n(A) ice\n(B) steam", "target": "(B)"},
    PUBLIC["realfp"].path: lambda n: {
        "question": f"How far {n}?",
        "program": "PROGRAM:=",
        "answer": "22 km",
        "context": "CONTEXT:=",
    },
    "abisee/cnn_dailymail": lambda n: {"article": f"Rain {n}.", "highlights": "It rained.", "id": f"c{n}"},
}


def offline_hub(monkeypatch):
    from datasets import Dataset

    def download(path, subset, split):
        return Dataset.from_list([ROWS[path](f"{subset} {split} {n}") for n in range(30)])

    monkeypatch.setattr(task_hub, "_download", download)
