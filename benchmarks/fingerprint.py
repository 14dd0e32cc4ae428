"""The stylometric classifier on a reply table, apart for the questions that its settings were chosen on.

python benchmarks/fingerprint.py ../shared/data/mmlu_pro/replies.jsonl
"""

import json
import sys

from moot.agents.digest import digest
from moot.studies.fingerprint.corpus import Corpus, load_texts
from moot.studies.fingerprint.results import CrossValidation
from moot.studies.fingerprint.scoring import macro_f1
from moot.studies.fingerprint.validation import guesses
from moot.studies.json_form import to_json


def main(source: str) -> None:
    corpus = Corpus.of(load_texts(source))
    guess = guesses(corpus)
    tuning = [digest("tuning", text.problem.id) % 2 == 0 for text in corpus.texts]
    parts = {"all": [True] * len(tuning), "tuning": tuning, "untouched": [not used for used in tuning]}
    for name, rows in parts.items():
        f1 = macro_f1(corpus.author[rows], guess[rows], corpus.question[rows], len(corpus.authors))
        found = to_json(CrossValidation(f1))
        print(json.dumps({"part": name, "questions": len(set(corpus.question[rows])), **found}))


if __name__ == "__main__":
    main(sys.argv[1])
