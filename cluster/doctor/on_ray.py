"""The checks that need the cluster: its nodes' access to the run folder, and the real training jobs."""

from uuid import uuid4

from ...agents.debate.trace import Trace, Turn
from ...agents.errors import MootError
from ...agents.problem import Problem
from ...agents.tasks.twins import ProblemSet
from ...agents.wording import counted
from ...runtime.engines.model_files import without_weights
from ...runtime.hosting.access import warn_of_missing_credentials
from ...runtime.hosting.nodes import ask_nodes, living_nodes
from ...runtime.store.folder import Folder
from ...runtime.store.stage import StageFolder
from ...trainers.distributed.curves import read_curves
from ...trainers.grpo.train import train_grpo
from ...trainers.sft.train import train_sft
from ..config import Recipe
from .findings import Finding

_STEPS = 2
"""The first is slow, so the second is timed."""
_FILLER = "Then 12 and 30 make 42. "
_PROMPT_TOKENS = 96


def write_from_every_node(folder: Folder) -> Finding:
    url, nodes = folder.url, living_nodes()

    def write() -> str:
        """The name of the file, or why there is none."""
        try:
            Folder(url).read("started")
            Folder(url).write(name := uuid4().hex, b"")
        except Exception as error:  # Each store has errors of its own.
            return f"{type(error).__name__}: {error}"
        return name

    warn_of_missing_credentials()
    folder.write("started", b"")
    answers, written = ask_nodes(write, nodes), folder.names()
    for node, answer in zip(nodes, answers, strict=True):
        if answer not in written:
            raise MootError(
                f"The node at {node['NodeManagerAddress']} cannot write to {folder} ({answer}): give --out "
                "a shared mount or an object store, and each node its credentials."
            )
    return Finding(f"written from {counted(len(nodes), 'node')}")


def try_sft(recipe: Recipe, model: str, stage: StageFolder, tokens: int) -> Finding:
    """On examples of nearly `tokens` each, where memory is at its peak."""
    from ...runtime.engines.pretrained import load_tokenizer

    with without_weights(model) as (path, _):
        each = len(load_tokenizer(path).encode(_FILLER * 10)) / 10
    turns = (
        Turn(1, "agent_1", model, _FILLER * max(1, int((tokens - _PROMPT_TOKENS) / each)), "42", persona=""),
    )
    traces = [
        Trace(problem, turns, "42", True, score=1) for problem in _problems(_STEPS * recipe.sft.batch_size)
    ]
    settings = recipe.sft.varied(epochs=1, validation=0, examples_per_debate=1)
    stage.begin({})
    summary = train_sft(traces, model, settings, recipe.train, stage, ProblemSet(), recipe.seed, "final_only")
    last, tokens = read_curves(stage)[-1], summary["tokens"] // summary["steps"]
    return Finding(f"{tokens:,} tokens a step, and saved", tokens / last["seconds"], last.get("peak_gb"))


def try_grpo(recipe: Recipe, model: str, stage: StageFolder, tokens: int) -> Finding:
    """Rollouts have up to `tokens`. They are rewarded as sums are, so no judge is asked."""
    limit = min(tokens, recipe.grpo.first_limit)
    settings = recipe.grpo.varied(
        start="base", steps=_STEPS, first_limit=limit, last_limit=limit, reward="verdict", extra_rewards={}
    )
    stage.begin({})
    problems = _problems(_STEPS * settings.problems_per_step)
    train_grpo(problems, model, settings, recipe.train, stage, ProblemSet(), recipe.seed)
    last, rollouts = read_curves(stage)[-1], settings.problems_per_step * settings.rollouts
    detail = f"{rollouts} rollouts of {last['length']:.0f} tokens a step, and saved"
    return Finding(detail, rollouts * last["length"] / last["seconds"], last.get("peak_gb"))


def _problems(count: int) -> list[Problem]:
    return [Problem(str(n), f"What is {n}+{42 - n}?", "42", "number") for n in range(count)]
