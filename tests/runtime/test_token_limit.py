"""The default length of a reply, and knowing what the user set."""

import pickle
from dataclasses import dataclass, field, replace

import pytest

from moot.agents.debate.chat import Reply, user
from moot.agents.errors import ContextOverflow
from moot.cluster.recipe.loading import load_recipe
from moot.runtime.engines.interface import LimitRefused
from moot.runtime.store.fingerprint import changes
from support.debates import SUM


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


@pytest.mark.parametrize("needed", [300, 5000])
async def test_unfinished_json_gets_one_more_try_with_more_room(needed):
    seat, engine = speaker("judges"), Thinker(0, answer=needed)
    for _ in range(2):
        await seat.chat({seat.model.key: engine}, 0)([user("Score it.")], {"type": "object"})
    assert engine.limits == [256, 1024] * 2


@dataclass
class SmallContext:
    """A quoted turn takes 600 of its 2,048 tokens. Unless it `refuses`, it cuts what does not fit."""

    thought: int
    refuses: bool
    billed: int = 0

    async def generate(self, request, on_text=None):
        prompt = 200 + 600 * sum(message["content"].count("is 5.") for message in request.messages)
        if prompt + (request.max_tokens if self.refuses else 1) > 2048:
            raise ContextOverflow("Too long.")
        written = min(self.thought + 100, request.max_tokens, 2048 - prompt)
        self.billed += prompt + written
        text, ending = ("The answer is 5.", "stop") if written == self.thought + 100 else ("So", "length")
        return Reply(text, ending, prompt, written, "Hm." if self.thought else None)


@pytest.mark.parametrize(
    ("thought", "refuses", "sampling", "dropped"),
    [(0, False, {}, 1), (0, False, {"max_tokens": 200}, 1), (700, False, {}, 2), (700, True, {}, 2)],
)
async def test_a_reply_that_the_context_cuts_is_asked_for_again_with_fewer_turns(
    thought, refuses, sampling, dropped
):
    team = load_recipe({"debate": {"stop_early": False, "sampling": sampling}}).team()
    trace = await team.play(SUM, {team.agents[0].model.key: (engine := SmallContext(thought, refuses))})
    assert [(turn.answer, turn.dropped_turns) for turn in trace.rounds[1]] == [("5", dropped)] * 3
    assert sum(turn.prompt_tokens + turn.completion_tokens for turn in trace.turns) == engine.billed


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
