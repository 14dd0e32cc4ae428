from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from moot.cluster.recipe.loading import load_recipe
from moot.runtime.teams.regrading import regraded
from support.debates import SUM, play


def spoken(trace):
    return [[int(turn.agent.removeprefix("agent_")) for turn in turns] for turns in trace.rounds]


@pytest.mark.parametrize(
    ("answers", "speakers", "verdict"),
    [
        ([[5], [5], [4]], [[1, 2]], "5"),
        ([[5, 5], [4, 5], [5, 4]], [[1, 2, 3], [1, 2]], "5"),
        ([[5, 5], [4, 4], [5, 4]], [[1, 2, 3], [1, 2, 3]], "4"),
        ([[1, 1], [2, 2], [3, 3]], [[1, 2, 3], [1, 2, 3]], None),
        ([[5], [None], [5]], [[1, 2, 3]], "5"),
        ([[None, None], [None, None], [5, 5]], [[1, 2, 3], [1, 2]], None),
        ([[5], [4], [5], [5], *[[4]] * 6], [[1, 2, 3, 4]], "5"),
        ([[5, 5]], [[1], [1]], "5"),
    ],
)
async def test_more_agents_and_rounds_come_only_on_disagreement(answers, speakers, verdict):
    trace, _ = await play(answers, protocol="cascade")
    assert (spoken(trace), trace.answer) == (speakers, verdict)


async def test_a_repeated_view_is_shown_once():
    _, prompts = await play([[5, 5], [4, 5], [5, 5]], protocol="cascade")
    assert [f"by agent_{seat}" in prompts["agent_2"][1] for seat in (1, 2, 3)] == [True, True, False]


async def test_it_stops_exactly_when_the_verdict_is_fixed_and_regrades_alike():
    random = Random(0)
    for _ in range(200):
        answers = [[random.choice([5, 5, 4, 3, None])] for _ in range(random.randint(1, 9))]
        trace, _ = await play(answers, protocol="cascade", rounds=1)
        expected = None
        for count in range(1, len(answers) + 1):
            votes = Counter(answer for (answer,) in answers[:count] if answer)
            (best, first), (_, second) = [*votes.most_common(), (None, 0), (None, 0)][:2]
            if first - second >= 2 or (count == len(answers) and first > count // 2):
                expected = str(best)
                assert len(trace.turns) == count
                break
        assert trace.answer == expected
        team = load_recipe({"debate": {"protocol": "cascade", "agents": len(answers)}}).team()
        unread = replace(trace, turns=tuple(replace(turn, answer="0") for turn in trace.turns))
        assert regraded(unread, SUM, team).answer == expected
