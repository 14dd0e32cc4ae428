"""Debates a second on one real vLLM server: Moot beside its peers. See docs/speed.md."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import cyclopts
from servers import MODEL, TEMPERATURE, vllm_server

from moot.agents import Problem, is_correct, load_problems, read_answer
from moot.agents.debate.prompts import messages
from moot.agents.debate.vote import backed_by
from moot.cluster import load_recipe
from moot.runtime import debates_of

HERE = Path(__file__).resolve().parent
AGREEING = "HuggingFaceTB/SmolLM2-360M-Instruct"
"""Stopping early needs a model whose agents sometimes agree."""
PEERS = {
    "plain": "plain",
    "ray-data": "with_ray_data",
    "distilabel": "with_distilabel",
    "mallm": "with_mallm",
}


def metrics(base: str) -> Counter[str]:
    sums: Counter[str] = Counter()
    with urlopen(f"{base}/metrics") as page:
        for name, value in re.findall(r"^vllm:(\w+)\{.*\} (\S+)$", page.read().decode(), re.MULTILINE):
            sums[name] += float(value)
    return sums


@dataclass
class Work:
    base: str
    peers: Path
    source: str
    debates: int
    agents: int
    max_tokens: int = 80
    model: str = MODEL

    def measure(self, system: str, *overrides: str) -> dict[str, Any]:
        """Run one system from a cold prefix cache. Everything but accuracy is counted at the server."""
        settings = [f"model.name={self.model}", f"model.url={self.base}/v1", f"task.source={self.source}"]
        settings += [f"task.limit={self.debates}", f"debate.agents={self.agents}", "debate.stop_early=false"]
        settings += [f"debate.sampling.max_tokens={self.max_tokens}", *overrides]
        recipe = load_recipe(None, settings)
        problems = list(load_problems(recipe.task))
        urlopen(f"{self.base}/reset_prefix_cache", b"").close()
        with tempfile.TemporaryDirectory() as folder:
            if system == "moot":
                moot = Path(sys.executable).with_name("moot")
                row = self._watch([moot, "debate", *(f"--set={s}" for s in settings), "--out", "run"], folder)
                right = [trace.correct for trace in debates_of(f"{folder}/run")]
            else:
                row = self._watch(self._peer(system, recipe.team(), problems, folder), folder)
                replies = json.loads(Path(folder, "replies.json").read_text())
                right = [_majority_is_right(*pair) for pair in zip(problems, replies, strict=True)]
        row = {"system": " ".join([system, *overrides]), "agents": self.agents, **row}
        row["right"] = f"{sum(map(bool, right))}/{len(right)}"
        print(json.dumps(row), flush=True)
        return row

    def _peer(self, system: str, team: Any, problems: list[Problem], folder: str) -> list[Any]:
        rules = team.rules.varied(layout="classic")
        job = {
            "url": f"{self.base}/v1",
            "model": self.model,
            "questions": [problem.text for problem in problems],
            "styles": [
                messages(s.name, s.persona, problems[0], [], rules)[0]["content"] for s in team.agents
            ],
            "rounds": rules.rounds,
            "max_tokens": self.max_tokens,
            "temperature": TEMPERATURE,
        }
        Path(folder, "job.json").write_text(json.dumps(job))
        python = self.peers / system / "bin/python" if system in ("mallm", "distilabel") else sys.executable
        return [python, HERE / f"peers/{PEERS[system]}.py", "job.json"]

    def _watch(self, command: list[Any], folder: str) -> dict[str, Any]:
        before, started, samples = metrics(self.base), time.monotonic(), []
        quiet = os.environ | {"HF_HUB_OFFLINE": "1", "LANGCHAIN_TRACING_V2": "false"}
        with Path(folder, "log").open("w") as log:
            process = subprocess.Popen(command, cwd=folder, env=quiet, stdout=log, stderr=log)
            while process.poll() is None:
                with urlopen(f"{self.base}/load") as load:
                    samples.append((time.monotonic(), json.load(load)["server_load"]))
                time.sleep(0.1)
        wall, used = time.monotonic() - started, metrics(self.base) - before
        assert process.returncode == 0, Path(folder, "log").read_text()[-3000:]
        active = [index for index, (_, load) in enumerate(samples) if load]
        window = samples[active[0] : active[-1] + 1]
        seconds = window[-1][0] - window[0][0]
        return {
            "seconds": round(seconds, 1),
            "with_start_up": round(wall, 1),
            "debates_a_second": round(self.debates / seconds, 3),
            "calls": round(used["request_success_total"] / self.debates, 1),
            "prompt": round(used["prompt_tokens_total"] / self.debates),
            "prefilled": round(
                (used["prompt_tokens_total"] - used["prefix_cache_hits_total"]) / self.debates
            ),
            "generated": round(used["generation_tokens_total"] / self.debates),
            "busy": round(sum(bool(load) for _, load in window) / len(window), 3),
        }


def _majority_is_right(problem: Problem, replies: list[str]) -> bool | None:
    answers = [read_answer(reply, problem) for reply in replies]
    return is_correct(backed_by(answers, problem, len(answers) // 2 + 1), problem)


def main(
    problems: Path,
    peers: Path,
    vllm: Path = HERE.parent / ".venv-vllm/bin/python",
    port: int = 8471,
    only: tuple[str, ...] = ("three", "ten", "early"),
) -> None:
    """`problems` is GSM8K's test.jsonl. `peers` holds the environments `mallm` and `distilabel`."""
    base, source = f"http://127.0.0.1:{port}", str(problems.resolve())
    sizes = {"three": (16, 3, ("moot", *PEERS)), "ten": (5, 10, ("moot", "plain"))}
    if wanted := [size for name, size in sizes.items() if name in only]:
        with vllm_server(vllm, port):
            Work(base, peers, source, 2, 3, 16).measure("plain")  # Warms the server up.
            for debates, agents, systems in wanted:
                for system in systems:
                    Work(base, peers, source, debates, agents).measure(system)
    if "early" in only:
        with vllm_server(vllm, port, AGREEING):
            Work(base, peers, source, 2, 3, 16, AGREEING).measure("plain")
            for early in ("false", "true"):
                easy = ["task.shape=##+#*#", "debate.sampling.temperature=0.4", f"debate.stop_early={early}"]
                Work(base, peers, "arithmetic", 32, 3, 56, AGREEING).measure("moot", *easy)


if __name__ == "__main__":
    cyclopts.run(main)
