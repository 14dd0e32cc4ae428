import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.agents.errors import InputError
from moot.agents.problem import Problem
from moot.studies.stats import Bootstrap
from moot.studies.team.samples import BLANK
from moot.studies.team.stopping import adaptive_findings, replay
from support.debates import play
from support.populations import draw, samples_of, softmax_chances


@pytest.mark.parametrize(
    ("answers", "asked", "verdict"),
    [
        ([5] * 9, 3, "5"),
        ([5, 6, 6, None, 6, 6, 5, 5, 5], 6, "6"),
        ([5, 5, 6], 2, "5"),
        ([1, 2, 3, 5, 5], 5, "5"),
        ([None] * 4, 4, None),
    ],
)
async def test_it_stops_at_the_lead_or_when_the_leader_cannot_be_caught(answers, asked, verdict):
    trace, _ = await play([[answer] for answer in answers], protocol="adaptive", lead=3)
    assert (len(trace.turns), trace.answer) == (asked, verdict)


async def test_estimates_are_refused_because_they_cannot_be_counted():
    with pytest.raises(InputError, match="estimate"):
        await play([[1], [2]], Problem("p", "How many?", "10", "estimate"), protocol="adaptive")


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.integers(BLANK, 2), min_size=1, max_size=12), st.integers(1, 4))
def test_the_replay_does_what_the_protocol_does(answers, lead):
    script = [[None if answer == BLANK else 5 + answer] for answer in answers]
    trace, _ = asyncio.run(play(script, protocol="adaptive", lead=lead))
    accuracy, _, asked = replay(np.array([answers]), (lead,))[0, 0]
    assert asked == len(trace.turns)
    assert accuracy == trace.correct or 0 < accuracy < 1


def test_it_matches_thirty_votes_on_a_third_of_the_samples():
    random = np.random.default_rng(0)
    samples = samples_of(draw(softmax_chances(12_000, 10, 4, random), 30, random))
    (row,) = [row for row in adaptive_findings(samples, 30, Bootstrap(12_000, 10)) if row.lead == 4]
    assert row.loss.value < 0.005
    assert row.samples.value < 10
