"""Open answers against one agent's, with a scripted judge and no Ray."""

import asyncio
import json
from contextlib import suppress

import pytest

from moot.agents.config import TaskSettings
from moot.agents.debate.chat import Reply, assistant, system, user
from moot.agents.errors import RequestError
from moot.agents.problem import Problem
from moot.cluster.config import Recipe
from moot.studies.evaluation.marks import Attempt
from moot.studies.evaluation.pairwise import answer_pairs, comparing_team, win_rate
from moot.studies.evaluation.results import task_rows
from moot.studies.evaluation.tables import summary_markdown
from moot.studies.evaluation.tasks import EvalTask
from moot.studies.report.answer import meaning

HISTORY = (system("Be kind."), user("My order is 17."), assistant("Noted."))
PROBLEMS = [Problem(str(n), f"Where is it, {n}?", kind="open", history=HISTORY) for n in range(20)]
USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "truncated": 0, "empty": 0}


def attempts(answers, scores=None):
    marks = [{} if score is None else {"accuracy": score} for score in scores or [0.5] * len(answers)]
    return [Attempt(p, 0, a, mark, USAGE) for p, a, mark in zip(PROBLEMS, answers, marks, strict=False)]


class ScriptedJudge:
    def __init__(self, choose):
        self.choose, self.prompts = choose, []

    async def generate(self, request, on_text=None):
        self.prompts.append(prompt := request.messages[-1]["content"])
        best = self.choose(*prompt.partition("Reply 1 wrote:")[2].split("Reply 2 wrote:"))
        return Reply(json.dumps({"reason": "", "best": best}), "stop", 1, 1)


def rows(own, single, judge):
    team = comparing_team(Recipe.model_validate({"debate": {"score": True}}).team())
    tried, traces = {"single": attempts(single), "debate": attempts(own)}, []
    for pair in answer_pairs(tried["debate"], tried["single"]):
        with suppress(RequestError):
            if pair.for_judges:
                traces.append(asyncio.run(team.play(pair.for_judges, {team.judges[0].model.key: judge})))
    task = EvalTask("chat", TaskSettings(), PROBLEMS[: len(own)], "judge", len(own), 0, 0)
    return task_rows(task, tried, {"debate": traces})


def prefers_good(first, second):
    return 1 if "GOOD" in first else 2


@pytest.mark.parametrize("place", [1, 2])
def test_a_judge_that_goes_by_the_order_gives_a_half(place):
    found = rows(["GOOD one"] * 20, ["poor"] * 20, ScriptedJudge(lambda *_: place))
    won = found[1]["win_rate"]
    assert (won["rate"], won["ties"], won["order_disagreement"]) == (0.5, 20, 1)
    assert "| debate | 50.0 (35.0, 65.0) | 0 | 20 | 0 | 100% | 8 (4) |" in summary_markdown(found)
    assert "went by the order" in summary_markdown(found)
    assert meaning(found).startswith("The debate cannot be told apart from one agent (a win rate of 50.0%")


def test_the_judge_sees_the_conversation_and_only_answers_that_differ():
    judge = ScriptedJudge(prefers_good)
    own, single = ["GOOD", "poor", "same", None, "any", None], ["poor", "GOOD", "same", "any", None, None]
    won = rows(own, single, judge)[1]["win_rate"]
    assert (won["wins"], won["ties"], won["losses"], won["order_disagreement"]) == (2, 2, 2, 0)
    assert len(judge.prompts) == 4
    assert all("Be kind." in p and "My order is 17." in p and p.count("GOOD") == 1 for p in judge.prompts)


def test_an_outage_on_the_lost_pairs_flatters_nobody():
    judge = ScriptedJudge(lambda *both: 3 if "awful" in "".join(both) else prefers_good(*both))
    found = rows(["GOOD", "awful"] * 10, ["fair"] * 20, judge)
    won = found[1]["win_rate"]
    assert (won["rate"], won["unjudged"], won["interval"][1]) == (0.5, 10, 1)
    assert "Missing comparisons count as losses" in summary_markdown(found)
    assert rows(["awful"] * 2, ["fair"] * 2, judge)[1]["win_rate"]["rate"] is None


def test_a_users_own_judge_is_compared_by_its_scores():
    team = Recipe.model_validate({"judges": {"mine": {"function": "operator:eq"}}}).team()
    assert comparing_team(team) is None
    own, single = attempts("abcd", [1, 0.5, 0, None]), attempts("wxyz")
    won = win_rate(list(answer_pairs(own, single)), None)
    assert (won["wins"], won["ties"], won["losses"], won["unjudged"], won["rate"]) == (1, 1, 1, 1, 0.375)
