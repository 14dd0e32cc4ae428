"""The default length of a reply, and knowing what the user set."""

import pickle
from dataclasses import dataclass, field, replace

import pytest

from moot.agents.debate.chat import Reply, user
from moot.agents.errors import ContextOverflow
from moot.cluster.recipe.loading import load_recipe
from moot.runtime.engines.interface import LimitRefused
from moot.runtime.store.fingerprint import changes


@dataclass
class Thinker:
    """Thinks for `thought` tokens and answers in `answer`, if the limit and its `room` allow."""

    thought: int
    answer: int = 10
    room: int = 10**6
    refuses: type | None = None
    """What it raises for a limit above its room. Otherwise it stops there."""
    limits: list = field(default_factory=list)

    async def generate(self, request, on_text=None):
        if self.refuses and request.max_tokens > self.room:
            raise self.refuses("Too many.")
        self.limits.append(request.max_tokens)
        written = min(self.thought + self.answer, request.max_tokens, self.room)
        ending = "stop" if written == self.thought + self.answer else "length"
        return Reply("a" * (written - self.thought), ending, 1, written, "Hm." if self.thought else None)


def speaker(kind="agents", **sampling):
    recipe = {"debate": {"sampling": sampling, "score": True}}
    return getattr(load_recipe(recipe).team(), kind)[0]


async def turn(seat, engine):
    return await seat.chat({seat.model.key: engine}, 0)([user("Why?")])


@pytest.mark.parametrize(("kind", "first"), [("agents", 512), ("judges", 256)])
async def test_it_is_raised_once_and_the_tries_that_were_thrown_away_count(kind, first):
    seat, engine = speaker(kind), Thinker(5000)
    assert await turn(seat, engine) == Reply("a" * 10, "stop", 3, first + 4096 + 5010, "Hm.")
    seat = replace(seat, sampling=seat.sampling.varied(temperature=1))
    assert await turn(seat, engine) == Reply("a" * 10, "stop", 1, 5010, "Hm.")
    assert engine.limits == [first, 4096, 16384, 16384]


@pytest.mark.parametrize(
    ("engine", "sampling", "limits", "ending"),
    [
        (Thinker(505), {}, [512, 4096], "stop"),
        (Thinker(10**5), {}, [512, 4096, 16384, 32768], "length"),
        (Thinker(0, answer=600), {}, [512], "length"),
        (Thinker(600), {"max_tokens": 512}, [512], "length"),
        (Thinker(600), {"reasoning_effort": "high"}, [4096], "stop"),
        (Thinker(5000, room=2000), {}, [512, 4096], "length"),
        (Thinker(6000, room=8192, refuses=LimitRefused), {}, [512, 4096, 6912], "stop"),
        (Thinker(6000, room=2000, refuses=ContextOverflow), {}, [512, 1728], "length"),
        (Thinker(6000, room=600, refuses=ContextOverflow), {}, [512, 546], "length"),
    ],
)
async def test_how_far_it_goes(engine, sampling, limits, ending):
    assert ((await turn(speaker(**sampling), engine)).finish_reason, engine.limits) == (ending, limits)


async def test_a_prompt_that_leaves_no_room_overflows_and_later_turns_keep_theirs():
    seat = speaker(thinking=True)
    with pytest.raises(ContextOverflow):
        await turn(seat, Thinker(600, room=100, refuses=ContextOverflow))
    assert seat.first_limit == 4096


def test_what_the_user_set_is_known_after_storing_and_in_an_actor():
    recipe = load_recipe({"debate": {"score": True}}, ["agents.agent_2.sampling.max_tokens=512"])
    team = pickle.loads(
        pickle.dumps(load_recipe(recipe.stored(), ["debate.sampling.temperature=0.7"]).team())
    )
    assert [seat.has_own_limit for seat in team.speakers] == [False, True, False, False]
    assert ["temperature" in seat.sampling.defaults for seat in team.speakers] == [False, False, False, True]


def test_a_run_is_held_to_whether_its_limit_grows_and_format_1_keeps_512():
    growing, fixed = speaker().sampling.section(), speaker(max_tokens=512).sampling.section()
    record = {"temperature": 0.7, "top_p": 1.0, "max_tokens": 512, "stop": []}
    assert not any(changes(record, growing))
    assert list(changes(record | {"max_tokens_ceiling": 32768}, fixed)) == [
        "max_tokens_ceiling was 32768 and is now null"
    ]
    assert [load_recipe({}).as_of(format).team().agents[0].has_own_limit for format in (1, 2)] == [
        True,
        False,
    ]
