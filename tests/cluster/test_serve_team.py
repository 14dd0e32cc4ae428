"""A recipe's team as one model, with its agents behind a simulated provider."""

import json
from contextlib import asynccontextmanager
from itertools import count

import openai
import pytest

from moot.agents.debate.chat import assistant, system, user
from moot.agents.errors import InputError
from moot.cluster.serve.debate import NO_VERDICT, ServedTeam
from moot.cluster.serve.server import build
from moot.cluster.serve.target import resolve
from moot.runtime.store.run import Run
from support.endpoint import client_of, endpoint_of, http_of, said
from support.server import Server, completion, error, prompt_of, solve

SUM = {"model": "moot-debate", "messages": [user("What is 2+3?")]}
either_way = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def council(tmp_path):
    @asynccontextmanager
    async def start(behave=solve, more=""):
        with Server(behave) as provider:
            (recipe := tmp_path / "council.toml").write_text(
                f'model = {{name = "hosted", url = "{provider.url}"}}\n'
                f"debate = {{rounds = 1, sampling = {{temperature = 0.3, top_p = 0.9}}}}\n{more}"
            )
            team = ServedTeam(resolve(str(recipe), []).team)
            try:
                yield client_of(http_of(endpoint_of(None, debate=team))), provider.requests
            finally:
                await team.close()

    return start


@either_way
async def test_the_turns_are_the_reasoning_and_the_verdict_is_the_answer(council, stream):
    async with council() as (client, _):
        reasoning, *rest = await said(client, stream, **SUM)
        _, inline, _ = await said(client, stream, **SUM, inline_reasoning=True)
        assert (await said(client, stream, **SUM, stop=" is"))[1] == "The answer"
    assert reasoning == "\n\n".join(f"Agent {seat}, round 1:\nThe answer is 5." for seat in (1, 2, 3))
    assert rest == ["The answer is 5.", "stop"]
    assert inline == f"{reasoning}\n\nThe answer is 5."


async def test_it_is_the_only_model_and_also_answers_to_the_usual_name(council):
    async with council() as (client, _):
        assert [model.id async for model in client.models.list()] == ["moot-debate"]
        reply = await client.chat.completions.create(**SUM | {"model": "moot"}, n=2)
        with pytest.raises(openai.BadRequestError, match="only chat"):
            await client.completions.create(model="moot", prompt="2+3")
    assert (reply.model, len(reply.choices)) == ("moot-debate", 2)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (60, 30)


async def test_agents_get_the_conversation_and_the_clients_settings_over_the_recipes(council):
    messages = [system("Be kind."), user("I am Ada."), assistant("Hello."), user("What is 2+3?")]
    async with council() as (client, requests):
        await said(
            client, model="moot-debate", messages=messages, temperature=0, max_tokens=50, presence_penalty=1
        )
    assert len(requests) == 3
    for body in requests:
        assert all(message["content"] in prompt_of(body) for message in messages)
        assert (body["temperature"], body["top_p"], body["presence_penalty"]) == (0, 0.9, 1)
        assert body.get("max_tokens", body.get("max_completion_tokens")) == 50


async def test_an_open_question_gets_a_whole_reply_that_the_recipes_judge_chose(council):
    poems = (f"Poem {number},\n\nin two stanzas." for number in count())

    def behave(body):
        return '{"reply": 1, "best": 1}' if body["model"] == "critic" else next(poems)

    async with council(behave, 'judges.strict.model.name = "critic"') as (client, requests):
        _, content, _ = await said(client, model="moot-debate", messages=[user("Write a poem about rain.")])
    assert content in [f"Poem {number},\n\nin two stanzas." for number in range(3)]
    assert requests[-1]["model"] == "critic"


async def test_a_debate_with_no_verdict_says_why(council):
    answers = (f"The answer is {number}." for number in count())
    async with council(lambda _: next(answers)) as (client, _):
        assert (await said(client, **SUM))[1:] == (NO_VERDICT, "stop")
    async with council(lambda _: completion("Let me", "length")) as (client, _):
        assert (await said(client, **SUM, max_tokens=2))[1:] == ("", "length")
        assert (await said(client, messages=[user("Write a poem.")], max_tokens=2))[1:] == (
            "Let me",
            "length",
        )


async def test_a_verdict_is_restated_in_json_or_the_request_fails(council):
    restated = iter(['{"sum": 5}', "Five."])
    asked = SUM | {"response_format": {"type": "json_object"}}
    async with council(lambda body: next(restated) if "JSON" in prompt_of(body) else solve(body)) as (
        client,
        sent,
    ):
        assert json.loads((await said(client, **asked))[1]) == {"sum": 5}
        assert "The answer is 5." in prompt_of(sent[-1]) and "response_format" in sent[-1]
        with pytest.raises(openai.InternalServerError, match="did not put the verdict in JSON"):
            await said(client, **asked)


@either_way
async def test_a_providers_refusal_is_named_before_any_stream(council, stream):
    async with council(lambda _: error(401, "Bad key.")) as (client, _):
        with pytest.raises(openai.APIStatusError, match=r"The debate failed.*key") as failure:
            await client.chat.completions.create(**SUM, stream=stream)
    assert failure.value.status_code == 502


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"steering": {"agent_1": 1}}, "takes no 'steering'"),
        ({"logprobs": True}, "takes no 'logprobs'"),
        ({"messages": [user("a"), assistant("b")]}, "last message"),
        ({"max_tokens": 5000}, "at most 4096"),
    ],
)
async def test_what_a_team_cannot_do_is_refused(council, fields, message):
    async with council() as (client, requests):
        with pytest.raises(openai.BadRequestError, match=message):
            await said(client, **SUM | fields)
    assert not requests


async def test_a_page_on_another_host_cannot_spend_credit_without_a_key(council):
    async with council() as (client, requests):
        with pytest.raises(openai.PermissionDeniedError, match="set MOOT_API_KEY"):
            await client.chat.completions.create(**SUM, extra_headers={"Origin": "https://other.example"})
        assert not requests
        await client.chat.completions.create(**SUM, extra_headers={"Origin": "http://localhost:8000"})


def test_a_shipped_recipe_or_a_run_that_trained_nothing_serves_its_team(tmp_path):
    run = Run(tmp_path)
    with run.writing():
        run.write_json("recipe.json", {"debate": {"agents": 5}})
    found = [resolve(target, []) for target in ("quickstart", str(tmp_path))]
    assert [(served.model, len(served.team.agents)) for served in found] == [(None, 3), (None, 5)]
    with pytest.raises(InputError, match="neither a file nor a shipped recipe"):
        resolve("missing.toml", [])
    with pytest.raises(InputError, match="nothing is left to serve"):
        build(*resolve("quickstart", ["serve.debate=false"]))
