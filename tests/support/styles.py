"""Made-up authors whose habits are known, so that a study's findings can be checked."""

import json
from random import Random

HABITS = {
    "ash": "Well then, {} and {}.",
    "birch": "Note that {}; however {}!",
    "cedar": "- {}\n- {}",
    "deal": "**{}** (or {})",
}


def words(random, count=4):
    return " ".join("".join(random.choices("bdgklmnprst", k=3)) for _ in range(count))


def styled(author, random):
    return HABITS[author].format(words(random), words(random))


def write_replies(path, write, authors=("ash", "birch", "cedar"), questions=range(20), samples=1):
    """A reply table whose text is `write(author, question, random)`, or whose row is, if that is a dict."""
    random, lines = Random(str(questions)), []
    for question in questions:
        for author in [*authors] * samples:
            made = write(author, question, random)
            row = {"id": f"q{question}", "kind": "number", "model": author, "category": "ab"[question % 2]}
            lines.append(json.dumps(row | (made if isinstance(made, dict) else {"reply": made})) + "\n")
    path.write_text("".join(lines))
    return str(path)
