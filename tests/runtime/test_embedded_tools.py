"""A user's functions, called through real chat templates and an embedded engine."""

import json
from importlib.resources import files

import pytest

from moot.agents.debate.chat import Reply, system, user
from moot.agents.errors import InputError
from moot.agents.problem import Problem
from moot.agents.tools.functions import FunctionTool
from moot.runtime import hold_debate
from moot.runtime.engines.interface import Request
from moot.runtime.engines.tokens import encode_chat
from moot.runtime.engines.tool_format import ToolFormat
from support.models import save_tiny_model, tiny_tokenizer
from support.scripted import scripted_engine
from support.server import Server
from support.tools import population, team_with

UMEA = Problem("umea", "How many people live in Umea?", "130000", "number")
HERMES = '<tool_call>\n{"name": "population", "arguments": {"city": "Umea", "year": 2021}}\n</tool_call>'
ARGUMENTS = '{"city": "Umea", "year": 2021}'
# Each family's call, and how it ends a reply.
FAMILIES = {
    "qwen2_5": (HERMES, "<|im_end|>"),
    "qwen3": (f"<think>\nLook it up.\n</think>\n\n{HERMES}", "<|im_end|>"),
    "qwen3_coder": (
        "<tool_call>\n<function=population>\n<parameter=city>\nUmea\n</parameter>\n"
        "<parameter=year>\n2021\n</parameter>\n</function>\n</tool_call>",
        "<|im_end|>",
    ),
    "llama3_1": (f'{{"name": "population", "parameters": {ARGUMENTS}}}', "<|eot_id|>"),
    "mistral_medium_3_5": (f"[TOOL_CALLS]population[ARGS]{ARGUMENTS}", "</s>"),
    "mistral_nemo": (f'[TOOL_CALLS][{{"name": "population", "arguments": {ARGUMENTS}}}]', "</s>"),
    "gptoss": (
        "<|channel|>analysis<|message|>Look it up.<|end|><|start|>assistant<|channel|>commentary "
        f"to=functions.population <|constrain|>json<|message|>{ARGUMENTS}",
        "<|call|>",
    ),
    "gemma4": ('<|tool_call>call:population{city:<|"|>Umea<|"|>,year:2021}<tool_call|>', "<|tool_response>"),
}


def template(family):
    return (files("trl") / "chat_templates" / f"{family}.jinja").read_text()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_call_is_read_once_and_shown_with_its_result(family):
    called, end = FAMILIES[family]
    tokenizer = tiny_tokenizer(template(family) + "{# A fine-tune's, which no table has. #}")
    tokenizer.bos_token, tokenizer.eos_token = "<s>", end
    format, tools = ToolFormat.of(tokenizer, family), [FunctionTool(population).schema]

    def said(messages, text):
        prompt = encode_chat(tokenizer, messages, Request(tools=tools))
        request = Request(token_ids=prompt, tools=tools)
        reply = format.with_calls(Reply(text, "stop", 1, 1), request, tokenizer.encode(text + end))
        return tokenizer.decode(prompt), reply

    opening = [system("Be exact."), user(UMEA.question)]
    prompt, reply = said(opening, called)
    (call,) = reply.tool_calls
    assert "How many people live in a city." in prompt
    assert (call.name, json.loads(call.arguments), reply.text) == ("population", json.loads(ARGUMENTS), "")
    result = {"role": "tool", "content": "130001", "tool_call_id": call.id, "name": call.name}
    prompt, reply = said(
        [*opening, {"role": "assistant", "content": "", "verbatim": reply.verbatim}, result], "Many."
    )
    assert "2021" in prompt and "130001" in prompt and "Be exact." in prompt
    assert reply == Reply("Many.", "stop", 1, 1)


async def test_an_embedded_model_mends_a_broken_call_and_answers_with_the_result(tmp_path):
    path = save_tiny_model(tmp_path, template=template("qwen2_5"))
    replies = [HERMES.replace("}}", "}"), f"Let me see.\n{HERMES}", "The answer is 130000."]
    engines, heard = [scripted_engine(path, reply) for reply in replies], []

    class InTurn:
        requests = []

        async def generate(self, request, on_text=None):
            self.requests.append(request)
            return await engines[len(self.requests) - 1].generate(request, on_text)

    team = team_with([population], path)
    trace = await team.play(UMEA, {team.agents[0].model.key: InTurn()}, listener=lambda _: heard.append)
    for engine in engines:
        await engine.close()
    (turn,) = trace.turns
    assert [(use.name, use.failed) for use in turn.tool_calls] == [
        ("unreadable", True),
        ("population", False),
    ]
    assert trace.correct and turn.completion_tokens == sum(len(reply) + 1 for reply in replies)
    tokenizer, last = engines[0].tokenizer, InTurn.requests[-1]
    prompt = tokenizer.decode(encode_chat(tokenizer, last.messages, last))
    assert f"Let me see.\n{HERMES}<|im_end|>" in prompt and "<tool_response>\n130001\n" in prompt
    assert "Let me see." in heard


def test_a_model_with_no_tools_in_its_template_is_refused_before_a_peer_is_paid(tmp_path):
    path = save_tiny_model(tmp_path, template=template("smollm2"))
    with Server() as server:
        team = team_with([population], path, 2, {"agents.agent_2.model": {"name": "m", "url": server.url}})
        with pytest.raises(InputError, match="no place for tools"):
            hold_debate(team, UMEA)
    assert not server.requests
