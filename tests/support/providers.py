"""A stand-in for each provider: the fields that it takes, and its way to send reasoning, usage and errors.

Each serves the same model as `support.thinker`. They follow the providers' documentation and source.
"""

import random

from aiohttp import web

from support.server import Server, completion, prompt_of
from support.thinker import ANSWER, CONTEXT, JUDGEMENT, THOUGHT, WORDS

FLAGGED = "something forbidden"
STANDARD = {"model", "messages", "max_tokens", "temperature", "top_p", "stop", "stream", "stream_options"}
STANDARD |= {"response_format", "seed", "presence_penalty", "frequency_penalty", "reasoning_effort"}


class StandIn(Server):
    """OpenAI's protocol as most servers speak it. A subclass says where its provider differs."""

    host = None
    """Its real host, if it has one."""
    fields = None
    """The fields that it takes, if it rejects others."""
    reasoning_field = "reasoning_content"
    shows_reasoning = thinks_unasked = True
    settings = {}
    """What a recipe must say beside the URL and the key."""

    def __init__(self, **options):
        super().__init__(self.answer, **options)
        self.has_credit = True

    def answer(self, body):
        limit = body.get("max_tokens") or body["max_completion_tokens"]
        if unknown := min(body.keys() - (self.fields or body.keys()), default=None):
            return self.unknown_field(unknown)
        if (complaint := self.complaint(body)) is not None:
            return complaint
        if not self.has_credit:
            return self.no_credit()
        if FLAGGED in prompt_of(body):
            return self.flagged()
        if len(prompt_of(body)) > CONTEXT:
            return self.overflow()
        if "riff" in self.template_arguments(body):
            likeliest = WORDS[: self.top_k(body)]
            return self.reply("".join(random.Random(0).choices(likeliest, k=limit)), [], limit, "length")
        thought = THOUGHT[:limit] if self.thinks(body) else []
        if len(thought) == limit:
            return self.reply(None, thought, 0, "length")
        return self.reply(JUDGEMENT if "JSON" in prompt_of(body) else ANSWER, thought, 5, "stop")

    def reply(self, text, thought, text_tokens, finish_reason):
        shown = {self.reasoning_field: "".join(thought)} if thought and self.shows_reasoning else {}
        usage = {"prompt_tokens": 10, "completion_tokens": len(thought) + text_tokens}
        return completion(text, finish_reason, **shown) | {"usage": usage}

    def error(self, status, message, **more):
        return web.json_response({"error": {"message": message, **more}}, status=status)

    def complaint(self, body):
        return None

    def template_arguments(self, body):
        return {}

    def thinks(self, body):
        return body.get("reasoning_effort", "medium" if self.thinks_unasked else "none") != "none"


class OpenAI(StandIn):
    host, fields, shows_reasoning = "api.openai.com", STANDARD | {"max_completion_tokens"}, False

    def unknown_field(self, name):
        return self.error(400, f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")

    def complaint(self, body):
        refused = ["max_tokens", "stop", *(["temperature", "top_p"] if self.thinks(body) else [])]
        if name := next((name for name in refused if name in body), None):
            advice = " Use 'max_completion_tokens' instead." * (name == "max_tokens")
            message = f"Unsupported parameter: '{name}' is not supported with this model.{advice}"
            return self.error(400, message, param=name, code="unsupported_parameter")
        return None

    def reply(self, text, thought, *rest):
        answer = super().reply(text, thought, *rest)
        answer["usage"]["completion_tokens_details"] = {"reasoning_tokens": len(thought)}
        return answer

    def overflow(self):
        message = "Input tokens exceed the configured limit of 272000 tokens."
        return self.error(400, message, param="messages", code="context_length_exceeded")

    def no_credit(self):
        return self.error(429, "You exceeded your current quota.", code="insufficient_quota")

    def flagged(self):
        return completion(None, refusal="I'm sorry, I can't help with that.")


class Azure(OpenAI):
    host, settings = "mine.openai.azure.com", {"query": {"api-version": "2024-10-21"}}
    no_credit = None

    def __init__(self):
        super().__init__(path="/openai/deployments/m")

    def unknown_field(self, name):
        return self.error(400, f"Unrecognized request argument supplied: {name}")

    def complaint(self, body):
        if "api-version" not in self.query:
            return self.error(404, "Resource not found", code="404")
        if "api-key" not in self.headers:
            return self.error(401, "Access denied due to invalid subscription key.", code="401")
        return super().complaint(body)

    def flagged(self):
        message = (
            "The response was filtered due to the prompt triggering Azure OpenAI's content management policy."
        )
        return self.error(400, message, param="prompt", code="content_filter")


class Anthropic(StandIn):
    host, shows_reasoning, thinks_unasked = "api.anthropic.com", False, False

    def thinks(self, body):
        return body.get("thinking", {}).get("type") == "enabled"

    def complaint(self, body):
        if "temperature" in body and "top_p" in body:
            return self.error(400, "`temperature` and `top_p` cannot both be specified for this model.")
        if self.thinks(body) and body.get("temperature", 1) != 1:
            return self.error(400, "`temperature` may only be set to 1 when thinking is enabled.")
        if self.thinks(body) and not 1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"]:
            return self.error(400, "`max_tokens` must be greater than `thinking.budget_tokens`.")
        return None

    def overflow(self):
        return self.error(400, "prompt is too long: 215000 tokens > 200000 maximum")

    def no_credit(self):
        return self.error(400, "Your credit balance is too low to access the Anthropic API.")

    def flagged(self):
        return completion("", "refusal")


class Gemini(StandIn):
    host, shows_reasoning = "generativelanguage.googleapis.com", False
    fields = STANDARD - {"seed", "frequency_penalty"}
    no_credit = None

    def error(self, status, message):
        body = [{"error": {"code": status, "message": message, "status": "INVALID_ARGUMENT"}}]
        return web.json_response(body, status=status)

    def unknown_field(self, name):
        return self.error(400, f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.')

    def reply(self, text, thought, text_tokens, finish_reason):
        total = 10 + len(thought) + text_tokens
        usage = {"prompt_tokens": 10, "completion_tokens": text_tokens, "total_tokens": total}
        return completion(text, finish_reason) | {"usage": usage}

    def overflow(self):
        return self.error(400, "The input token count exceeds the maximum number of tokens allowed 1048576.")

    def flagged(self):
        return web.json_response({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]})


class OpenRouter(StandIn):
    host, reasoning_field = "openrouter.ai", "reasoning"

    def thinks(self, body):
        return body.get("reasoning", {}).get("enabled", True)

    def overflow(self):
        raw = '{"error": {"message": "This model\'s maximum context length is 32768 tokens."}}'
        return self.error(400, "Provider returned error", code=400, metadata={"raw": raw})

    def no_credit(self):
        return self.error(402, "Insufficient credits.", code=402)

    def flagged(self):
        message = "m requires moderation on OpenAI. Your input was flagged for violence"
        return self.error(
            403, message, code=403, metadata={"reasons": ["violence"], "flagged_input": FLAGGED}
        )


class DeepSeek(StandIn):
    host = "api.deepseek.com"

    def thinks(self, body):
        return body.get("thinking", {}).get("type") != "disabled"

    def complaint(self, body):
        return (
            self.error(400, "This response_format type is unavailable now")
            if "response_format" in body
            else None
        )

    def overflow(self):
        return self.error(400, "This model's maximum context length is 131072 tokens.")

    def no_credit(self):
        return self.error(402, "Insufficient Balance", type="unknown_error")

    def flagged(self):
        return completion("", "content_filter")


class Mistral(StandIn):
    host, thinks_unasked = "api.mistral.ai", False
    fields = STANDARD - {"seed", "stream_options"} | {"random_seed"}
    no_credit = flagged = None

    def error(self, status, message):
        return web.json_response({"object": "error", "message": message}, status=status)

    def unknown_field(self, name):
        detail = {"type": "extra_forbidden", "loc": ["body", name], "msg": "Extra inputs are not permitted"}
        return self.error(422, {"detail": [detail]})

    def complaint(self, body):
        known = body.get("reasoning_effort", "none") in ("none", "high")
        return None if known else self.error(400, "reasoning_effort must be 'none' or 'high'")

    def reply(self, text, thought, *rest):
        parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "".join(thought)}]}]
        parts += [{"type": "text", "text": text}] if text else []
        answer = super().reply(text, thought, *rest)
        answer["choices"][0]["message"] = {"content": parts if thought else text}
        return answer

    def overflow(self):
        return self.error(
            400, "Prompt contains 140000 tokens, too large for model with 131072 maximum context length"
        )


class Ollama(StandIn):
    reasoning_field = "reasoning"
    overflow = no_credit = flagged = None  # It cuts a long prompt without saying so.


class SGLang(StandIn):
    no_credit = flagged = None

    def error(self, status, message):
        return web.json_response({"object": "error", "message": message, "code": status}, status=status)

    def template_arguments(self, body):
        return body.get("chat_template_kwargs", {})

    def thinks(self, body):
        return self.template_arguments(body).get("enable_thinking", True)

    def top_k(self, body):
        return None if body.get("top_k") == -1 and body.get("top_p") == 1 else 20

    def complaint(self, body):
        if body.get("top_k") == 0:
            return self.error(400, "top_k must be -1 (disable) or at least 1, got 0.")
        return self.overflow() if len(prompt_of(body)) + body["max_tokens"] > CONTEXT else None

    def overflow(self):
        return self.error(
            400, f"Requested token count exceeds the model's maximum context length of {CONTEXT}."
        )


STAND_INS = OpenAI, Azure, Anthropic, Gemini, OpenRouter, DeepSeek, Mistral, Ollama, SGLang
