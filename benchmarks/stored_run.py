"""The commands that read a run, on a large one. See docs/speed.md."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import cyclopts

from moot.agents.debate.trace import Trace, Turn
from moot.agents.problem import Problem
from moot.runtime.store.run import Run
from moot.runtime.store.shards import Shards

WORDS = [f"word{number}" for number in range(2000)]
# A process starts with its parent's peak memory as its own, so a small one stands between.
PEAK_OF_CHILD = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_run(folder: str, debates: int) -> None:
    """Three agents and two rounds, with 80 words a turn, in shards of 500."""
    random = Random(0)

    def debate(number: int) -> Trace:
        turns = []
        for round, seat in ((round, seat) for round in (1, 2) for seat in (1, 2, 3)):
            answer = random.choice("1112")
            text = f"{' '.join(random.choices(WORDS, k=80))}. The answer is {answer}."
            turns.append(Turn(round, f"agent_{seat}", "m", text, answer, "stop", 200, 100, f"persona_{seat}"))
        return Trace(Problem(str(number), f"Question {number}?", "1", "number"), tuple(turns), "1", True)

    with (run := Run(folder)).writing():
        (stage := run.stage("debate")).begin({})
        stage.write_json("planned.json", {"debates": debates})
        for start in range(0, debates, 500):
            Shards(stage).add(
                [debate(number).to_record() for number in range(start, min(debates, start + 500))]
            )


def measure(*arguments: str) -> dict[str, float]:
    started = time.monotonic()
    peak = subprocess.check_output(
        [sys.executable, "-c", PEAK_OF_CHILD, Path(sys.executable).with_name("moot"), *arguments]
    )
    return {"seconds": round(time.monotonic() - started, 1), "peak_mb": round(int(peak) / 1e3)}


def main(sizes: tuple[int, ...] = (100_000,)) -> None:
    print(json.dumps({"command": "--help", **measure("--help")}))
    for debates in sizes:
        with tempfile.TemporaryDirectory() as folder:
            write_run(folder, debates)
            for command in ("status", "report", "export", "team", "fingerprint"):
                flags = ["--by=persona"] * (command == "fingerprint")
                print(
                    json.dumps({"debates": debates, "command": command, **measure(command, folder, *flags)}),
                    flush=True,
                )
            print(json.dumps({"report_mb": round(Path(folder, "report.html").stat().st_size / 1e6, 1)}))


if __name__ == "__main__":
    cyclopts.run(main)
