"""Debates whose verdict is a whole reply, over whole conversations."""

import json
import re
from collections import Counter
from dataclasses import replace

import pytest

from moot.agents.debate.chat import Reply, assistant, system, user
from moot.agents.debate.transcript import CONSENSUS, render, verdict_text, with_reasoning
from moot.agents.errors import ContextOverflow, InputError
from moot.agents.problem import Problem
from moot.cluster.recipe.loading import load_recipe
from moot.runtime import hold_debate
from support.debates import SUM, play, play_team
from support.server import Server

HISTORY = (system("You work for Acme."), user("I am on the Team plan."), assistant("Good to know."))
CHAT = Problem("chat", "Can I add seats?", kind="open", history=HISTORY, extra={"Plan": "Ten seats at most."})
CODE = "Here it is:\n```python\ndef f(n):\n    return n + 2\n```"


def saying(*replies, otherwise="no JSON"):
    """Each agent always gives its reply. A judge has the first agent's model, and gets `otherwise`."""

    def script(name, _, prompt):
        if "in JSON" in prompt or "Combine" in prompt:
            return otherwise(prompt) if callable(otherwise) else otherwise
        return replies[int(name[-1]) - 1]

    return script


def picking(wanted):
    def pick(prompt):
        return json.dumps({"reason": "", "best": int(re.search(rf"Reply (\d) wrote:\n{wanted}", prompt)[1])})

    return pick


@pytest.mark.parametrize("replies", [("n + 2", "n + 2", "n - 2"), ("n - 2", "n + 2", "n + 2\n")])
async def test_the_reply_that_most_share_wins_and_no_judge_is_paid(replies):
    for sample in range(10):
        trace, _ = await play(saying(*replies), CHAT, sample=sample)
        assert trace.answer == "n + 2" and all(turn.persona for turn in trace.turns)


@pytest.mark.parametrize("replies", [("a + b", "a + b", "a - b", "a - b"), ("a + b", "a - b")])
async def test_a_tie_is_drawn_by_lot(replies):
    traces = [await play(saying(*replies), CHAT, sample=n, agents=len(replies)) for n in range(60)]
    wins = Counter(trace.answer for trace, _ in traces)
    assert wins.keys() == {"a + b", "a - b"} and min(wins.values()) > 15


async def test_a_judge_chooses_when_all_differ_and_sees_the_conversation():
    trace, prompts = await play(saying("Yes.", "No.", "Maybe.", otherwise=picking("No")), CHAT)
    assert (trace.answer, trace.turns[-1].agent, trace.turns[-1].persona) == ("No.", "judge", None)
    assert all(message["content"] in prompts["agent_1"][-1] for message in CHAT.messages)


async def test_the_recipes_own_judge_chooses_only_where_problems_are_open():
    team = load_recipe({"judges": {"boss": {"model": "boss"}}}).team()
    assert not team.for_problems(lambda: [SUM]).active_judges
    replies = iter(range(6))

    def script(name, _, prompt):
        return picking("Reply number 4")(prompt) if name == "boss" else f"Reply number {next(replies)}"

    trace, _ = await play_team(
        team.for_problems(lambda: [SUM, CHAT]), script, CHAT, 0, lambda s: s.model.name
    )
    assert (trace.answer, trace.turns[-1].model) == ("Reply number 4", "boss")


async def test_a_synthesis_is_the_verdict_and_a_failed_one_is_not():
    replies = "Yes, you can.", "Yes, you can, today.", "No, not today."
    trace, _ = await play(saying(*replies, otherwise="Yes, from today."), CHAT, open_verdict="synthesis")
    assert trace.answer == "Yes, from today." and len(trace.rounds[-1]) == 3
    cut = Reply("Yes, fr", "length", 1, 1)
    trace, _ = await play(saying(*replies, otherwise=cut), CHAT, open_verdict="synthesis")
    assert trace.answer == "Yes, you can, today."


@pytest.mark.parametrize("layout", ["shared", "classic"])
async def test_every_agent_sees_the_whole_conversation_with_a_persona_for_prose(layout):
    trace, prompts = await play(saying("a", "b", "b"), CHAT, layout=layout)
    assert [turn.persona for turn in trace.rounds[0]] == ["thorough", "careful", "concise"]
    for prompt in (prompt for each in prompts.values() for prompt in each):
        places = [prompt.index(message["content"]) for message in CHAT.messages]
        assert places == sorted(places) and "The answer is" not in prompt and "Python" not in prompt


async def test_a_question_that_mentions_a_thought_marker_stays_whole():
    problem = replace(CHAT, question="Why does it print\n</think>\nat the end?")
    _, prompts = await play(saying("a", "b", "c"), problem)
    assert all(problem.question in prompt for each in prompts.values() for prompt in each)


async def test_a_document_and_a_note_reach_one_agent_and_the_trace():
    recipe = {
        "debate": {"protocol": "sides", "agents": 2},
        "agents": {"agent_2": {"document": "plan", "model": "b"}},
    }
    team = load_recipe(recipe).team().for_problems(lambda: [CHAT])
    trace, prompts = await play_team(team, lambda *_: "Yes.", CHAT, 0, lambda seat: seat.name)
    assert ["Ten seats" in prompts[name][0] for name in ("agent_1", "agent_2")] == [False, True]
    assert trace.turns[0].note.startswith("You propose")
    assert re.match(r"Document:\nTen seats at most.\n\nYou oppose", trace.turns[1].note)
    assert team.view_of(CHAT) != team.view_of(replace(CHAT, extra={"Plan": "Five."}))
    with pytest.raises(InputError, match="Did you mean 'plans'"):
        team.for_problems(lambda: [replace(CHAT, extra={"plans": "x"})])


@pytest.mark.parametrize("rung", ["full", "first_round", "one_voice", "sums", "verdict"])
@pytest.mark.parametrize("reply", [CODE, "The answer is 2 + 2 = 4, in days..."])
async def test_the_training_text_has_the_reply_once_and_untouched(rung, reply):
    trace, _ = await play(saying("Something else.", reply, reply), CHAT)
    text = render(trace, rung)
    assert text.count(reply) == 1 and verdict_text(text) == reply
    assert ("<|Agent 2 Solution|>" in text) == (rung != "verdict")


async def test_reasoning_is_stored_but_not_graded_shown_or_learned_unless_asked():
    def script(name, *_):
        if name == "agent_1":
            return Reply("", "length", 1, 1, reasoning="Hmm, the answer is 61")
        return Reply("The answer is 5.", "stop", 1, 1, reasoning="The answer is 61.")

    trace, prompts = await play(script)
    assert trace.answer == "5" and all("61" in turn.reasoning for turn in trace.turns)
    assert "61" not in str(prompts) + render(trace) and "Agent 1" not in render(trace)
    assert "61" in render(with_reasoning(trace)).partition(CONSENSUS)[0]
    assert "Agent 1" not in render(with_reasoning(trace))


async def test_a_debate_that_outgrows_the_context_drops_its_oldest_turns():
    def script(name, call, prompt):
        if prompt.count("wrote:") > 2:
            raise ContextOverflow("Too long.")
        return f"The answer is {name[-1] if call == 1 else 5}."

    trace, prompts = await play(script, agents=4)
    assert trace.answer == "5" and [turn.dropped_turns for turn in trace.turns] == [None] * 4 + [2] * 4
    assert re.findall(r"Agent (\d) wrote", prompts["agent_1"][-1]) == ["1", "4"]

    def never_fits(*_):
        raise ContextOverflow("Too long.")

    with pytest.raises(ContextOverflow):
        await play(never_fits)


@pytest.mark.parametrize("question", ["What is the capital of France?", "What is 2+3?"])
def test_hold_debate_shows_only_the_users_problem(question):
    with Server(lambda _: "The answer is 5.") as server:
        hold_debate(load_recipe({"model": {"url": server.url}}).team(), Problem("own", question))
    assert [len(body["messages"]) for body in server.requests] == [1, 1, 1]
