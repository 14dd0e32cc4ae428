"""Which data each stage is given, and which model a run ends with. Training and every model are simulated."""

import hashlib
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from moot.agents.errors import MootError
from moot.agents.tasks.arithmetic import steps
from moot.cluster.cli import main
from moot.cluster.pipeline.student_team import in_one_voice
from moot.cluster.serve.target import resolve
from moot.runtime.config import ModelSettings
from moot.runtime.scheduler import steps as scheduler_steps
from moot.runtime.store.folder import Folder
from moot.runtime.store.run import Run
from moot.runtime.store.shards import Shards
from moot.studies import run_status
from moot.trainers.distributed.curves import write_curves
from moot.trainers.grpo import train as grpo
from moot.trainers.preferences import train as dpo
from moot.trainers.sft import train as sft
from support.commands import moot
from support.in_process import without_ray
from support.runs import summary, sums, write_rows
from support.server import Server, expression_in, prompt_of

CURVES = ("loss", "preferred", "well_formed", "right", "length")
SETTINGS = {
    "stages": "['debate', 'sft', 'dpo', 'grpo', 'generations', 'eval']",
    "task__kind": "number",
    "task__limit": 12,
    "guard__limit": 3,
    "grpo": "{steps = 2, problems_per_step = 6}",
    "eval__limit": 3,
}


class World:
    """The third debater is wrong until it reads the others. A model with `bad` in its path always is."""

    def __init__(self, monkeypatch, student):
        self.student, self.bad, self.fails_at, self.trained = student, "no model", None, {}
        without_ray(monkeypatch)
        monkeypatch.setattr(ModelSettings, "embedded", lambda model, name: model.varied(name=name))
        # With no clock, all models have the same summary, and must still be told apart.
        monkeypatch.setattr(scheduler_steps, "time", SimpleNamespace(monotonic=lambda: 0))
        for module in (sft, dpo, grpo):
            monkeypatch.setattr(module, "run_job", self.train)

    def answer(self, body):
        prompt, model = prompt_of(body), body["model"]
        if "What is " not in prompt or "+" not in prompt:
            return "Yesterday, then?" if model == self.student else "The answer is 7."
        is_wrong = self.bad in model or ("Python" in prompt and " wrote:" not in prompt)
        verdict = f"The answer is {steps(expression_in(body))[-1].result + is_wrong}."
        return (
            verdict if model == "m" else f"<|Agent 1 Solution|>: Add. {verdict}\n\n<|Consensus|>: {verdict}"
        )

    def train(self, job, _loop, arguments, _describe):
        """The weights are a digest of the model's before, and of all the data that the workers are sent."""
        if self.fails_at and job.stage.url.endswith(self.fails_at):
            raise MootError("The worker is lost.")
        before, data = Path(job.model, "weights"), arguments[1]
        weights = hashlib.sha256((before.read_bytes() if before.exists() else b"") + repr(data).encode())
        job.stage.write("model/weights", weights.hexdigest().encode())
        job.stage.write_json("model/config.json", {"moot_base_model": "tiny"})
        write_curves(job.stage, [{"step": 1, **dict.fromkeys(CURVES, 1)}])
        self.trained[job.stage.url] = job.model, data
        return {"examples": len(data), "rungs": {}, "tokens": 1} if job.name == "sft" else 0

    def run(self, out, rows=None, *flags, command="run", **settings):
        if rows is not None:
            flags = ["--problems", write_rows(Path(f"{out}_rows/sums.jsonl"), rows), *flags]
        return moot(command, self.server, out, *flags, **SETTINGS | {"student": self.student} | settings)


@pytest.fixture
def world(monkeypatch, tiny_model):
    world = World(monkeypatch, tiny_model)
    with Server(world.answer) as world.server:
        yield world


def unanswered(rows):
    return [{"id": row["id"], "question": row["question"]} for row in rows]


def served(run):
    return resolve(str(run), []).model.name


def debated(run, path):
    return {trace.problem.id for trace in Shards(Run(run).finished(path))}


def test_with_every_answer_removed_a_run_trains_and_picks_the_same_weights(world, tmp_path):
    # Some answers are wrong, so a filter, reward or guard that saw them would choose otherwise.
    rows = [row | {"answer": "0"} if number % 2 else row for number, row in enumerate(sums(range(60)))]
    hidden, removed, seen = (tmp_path / name for name in ("hidden", "removed", "seen"))
    assert world.run(hidden, rows, use_gold="false") == world.run(removed, unanswered(rows)) == 0
    assert world.run(seen, rows) == 0
    assert served(hidden) == f"{hidden}/generations/2/grpo/model"
    weights = [Path(served(run), "weights").read_text() for run in (hidden, removed, seen)]
    assert weights[0] == weights[1] != weights[2]
    assert summary(hidden)["sums", "internalized"]["metric"] == "accuracy"

    first, second, kept_back = (
        debated(removed, p) for p in ("debate", "generations/2/debate", "guard/sft/replies")
    )
    assert (len(first), len(second), len(kept_back), len(first | second | kept_back)) == (9, 9, 3, 21)
    model, problems = world.trained[f"{removed}/generations/2/grpo"]
    assert model == f"{removed}/generations/2/dpo/model"
    assert {p.id for p in problems if p.gold} == second, "the verdicts stand for gold, and the rest vote"
    assert kept_back.isdisjoint(problem.id for problem in problems)
    _, examples = world.trained[f"{removed}/generations/2/sft"]
    assert not any("< |" in example.text for example in examples), "the student's tags were quoted back"


@pytest.mark.parametrize("has_gold", [True, False])
def test_a_planted_bad_generation_is_set_aside(world, tmp_path, capsys, has_gold):
    world.bad, run, rows = "generations/2/", tmp_path / "run", sums(range(60))
    settings = {"stages": "['debate', 'sft', 'generations', 'eval']", "generations__count": 2}
    assert world.run(run, rows if has_gold else unanswered(rows), **settings) == 0
    assert "generations/2/sft is set aside, and the run goes on with sft" in " ".join(
        capsys.readouterr().err.split()
    )
    comparison = Run(run).finished("guard/generations_2_sft/comparison").result
    assert comparison["metric"] == ("accuracy" if has_gold else "agreement")
    assert (comparison["score"], comparison["score_before"], comparison["n"]) == (0, 1, 3)
    assert served(run) == f"{run}/sft/model"
    assert summary(run)["sums", "internalized"]["accuracy" if has_gold else "agreement"] == 1
    assert "This model is `sft` and `internalized`" in (run / "sft/model/README.md").read_text()
    assert main(["status", str(run)]) == 0
    assert "The model to serve is that of sft." in capsys.readouterr().out

    # The better model takes the seats again, and a new run borrows all that came before.
    world.trained.clear()
    longer = tmp_path / "longer"
    assert main(["run", "--from", str(run), "--out", str(longer), "--set=generations.count=3"]) == 0
    assert {stage: model for stage, (model, _) in world.trained.items()} == {
        f"{longer}/generations/3/sft": f"{run}/sft/model"
    }
    assert served(longer) == f"{longer}/generations/3/sft/model"


def test_a_few_gold_answers_of_the_users_own_guard_a_run_with_none(world, tmp_path):
    run, few = tmp_path / "run", write_rows(tmp_path / "few.jsonl", sums([*range(5), 100, 101]))
    settings = {
        "stages": "['debate', 'sft']",
        "use_gold": "false",
        "guard__limit": 50,
        "guard__task__source": few,
    }
    assert world.run(run, unanswered(sums(range(30))), **settings) == 0
    kept_back = debated(run, "guard/sft/replies")
    assert {"p100", "p101"} <= kept_back and kept_back.isdisjoint(debated(run, "debate"))
    assert Run(run).finished("guard/sft/comparison").result["metric"] == "accuracy"


def test_a_generation_with_nothing_to_learn_from_is_passed_over(world, tmp_path, capsys):
    world.bad, run = "/sft/model", tmp_path / "run"
    assert world.run(run, sums(range(40)), stages="['debate', 'sft', 'generations']") == 0
    said = " ".join(capsys.readouterr().err.split())
    assert "sft is worse than one agent" in said
    assert "this generation trains no model" in said
    assert served(run) == f"{run}/sft/model"


def test_a_run_resumes_inside_a_generation_and_the_control_follows(world, tmp_path, capsys):
    run, rows = tmp_path / "run", unanswered(sums(range(60)))
    settings = {
        "stages": "['debate', 'sft', 'dpo', 'generations', 'eval']",
        "eval__methods": "['debate', 'internalized', 'self_trained']",
    }
    assert world.run(run, rows, "--dry-run", **settings) == 0
    assert "self_trained/2/dpo: trains" in capsys.readouterr().out
    world.fails_at = "generations/2/dpo"
    assert world.run(run, rows, **settings) == 1
    assert run_status(run)["model"] == "generations/2/sft"
    assert main(["eval", "--out", str(run)]) == 2
    assert "run `moot generations` first" in " ".join(capsys.readouterr().err.split())
    world.fails_at, world.trained = None, {}
    assert world.run(run, rows, **settings) == 0
    # One agent's samples all agree here, so the control's DPO has no pair and is passed over.
    assert {stage.removeprefix(f"{run}/"): model for stage, (model, _) in world.trained.items()} == {
        "generations/2/dpo": f"{run}/generations/2/sft/model",
        "self_trained/1/sft": world.student,
        "self_trained/2/sft": f"{run}/self_trained/1/sft/model",
    }
    votes = list(Shards(Run(run).finished("self_trained/1/debate")))
    assert {(len(t.rounds), len(t.turns), len({u.persona for u in t.turns})) for t in votes} == {(1, 6, 1)}
    assert debated(run, "self_trained/2/debate") == debated(run, "generations/2/debate")
    assert "self_trained" in summary(run)["sums", "internalized"]["versus"]
    world.server.requests.clear()
    world.trained.clear()
    assert world.run(run, rows, **settings) == 0
    assert not (world.server.requests or world.trained)


def test_dpo_comes_before_grpo(world, tmp_path, capsys):
    old, new = tmp_path / "old", tmp_path / "new"
    assert (
        world.run(old, unanswered(sums(range(30))), stages="['debate', 'sft', 'grpo']", guard__limit=0) == 0
    )
    assert main(["dpo", "--out", str(old)]) == 2
    assert "DPO comes before GRPO" in capsys.readouterr().err
    assert main(["dpo", "--from", str(old), "--out", str(new)]) == 0
    assert (served(old), served(new)) == (f"{old}/grpo/model", f"{new}/dpo/model")
    for stage, said in (("grpo", "has yet to compare"), ("dpo", "problems that the guard would keep back")):
        assert main([stage, "--out", str(new), "--set=guard.limit=3"]) == 2
        assert said in " ".join(capsys.readouterr().err.split())
    assert main(["grpo", "--out", str(new), "--set=grpo.screen=8"]) == 0
    assert world.trained[f"{new}/grpo"][0] == f"{new}/dpo/model"
    assert len(list(Shards(Run(new).finished("screening")))) == 8 * 4


def test_a_filter_by_score_is_refused_before_unscored_debates_are_held(world, tmp_path, capsys):
    assert world.run(tmp_path / "run", sums(range(30)), sft__min_score=0.5) == 2
    assert "sft.min_score needs" in capsys.readouterr().err
    assert not world.server.requests


def test_chat_is_mixed_in_and_forgetting_is_measured(world, tmp_path, capsys):
    run = tmp_path / "run"
    stages = "['debate', 'sft', 'forgetting']"
    assert world.run(run, sums(range(30)), stages=stages, guard__limit=0, chat__share=0.25) == 0
    mixed = [example.text for example in world.trained[f"{run}/sft"][1] if example.rung == "chat"]
    assert mixed == ["Yesterday, then?\n\n<|endofdebate|>"] * 3
    scores = {row["checks"]: row for row in json.loads((run / "forgetting/summary.json").read_text())}
    assert (scores["instructions"]["base"], scores["instructions"]["internalized"]) == (0.5, 0)
    assert "0.0% of 100 checks, against 30.0% for the base model" in " ".join(capsys.readouterr().out.split())
    assert world.run(run, sums(range(30)), stages=stages, guard__limit=0, chat__share=0) == 2


@pytest.mark.parametrize(("shape", "code"), [("##+#*#-###", 0), ("##+##*#-##", 2), ("###+##*#-##", 2)])
def test_difficulty_never_rises_to_an_evaluation_tasks(tiny_model, tmp_path, capsys, shape, code):
    sets = [
        f"generations.tasks=[{{shape = '{shape}'}}]",
        f"model={tiny_model}",
        "task.limit=8",
        "eval.limit=2",
    ]
    flags = ["--dry-run", "--out", str(tmp_path / "run"), *(f"--set={each}" for each in sets)]
    assert main(["run", "unlabelled", *flags]) == code
    assert ("reaches the evaluation task harder" in capsys.readouterr().err) == bool(code)


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Add. The answer is 5.", "Add. The answer is 5."),
        (
            "<|Agent 1 Solution|>: Add. The answer is 5.\n\n<|Consensus|>: The answer is 5.",
            "Add. The answer is 5.",
        ),
        (
            "<|Round 1 - Initial Solutions|>\n\n<|Agent 1 Solution|>: So. The answer is 5.\n\n"
            "<|Agent 2 Solution|>: The answer is 6.\n\n<|Consensus|>: The answer is 5.\n\n<|endofdebate|>",
            "So. The answer is 5.",
        ),
        ("<|Agent 2 Solution|>: 85+8=93\n93-92\n\n<|Consensus|>: 1", "85+8=93\n93-92\n\n1"),
        ("<|Agent 1 Solution|>: Go.\n\n<|Agent 2 Solution|>\n\n<|Consensus|>: Stay home.", "Stay home."),
        ("<|Agent 1 Solution|>: First, 2+", "First, 2+"),
    ],
)
def test_a_seated_student_speaks_in_one_voice(written, spoken):
    assert in_one_voice(written) == spoken


def test_finding_an_inherited_generation_reads_each_stage_a_few_times(tmp_path, monkeypatch):
    with (old := Run(tmp_path / "old")).writing():
        for number in range(30):
            earlier = [f"generations/{each}/sft" for each in range(number)]
            old.stage(f"generations/{number}/sft").begin({"made_from": earlier[-2:]})
    (new := Run(tmp_path / "new")).start_from(old)
    budget, exists = iter(range(300)), Folder.exists
    monkeypatch.setattr(Folder, "exists", lambda *arguments: (next(budget), exists(*arguments))[1])
    assert new.find("generations/29/sft") == old.stage("generations/29/sft")
