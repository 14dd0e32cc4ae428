"""A simulated OpenAI server on loopback, for faults and overhead."""

import asyncio
import json
import re
import threading

from aiohttp import web

from moot.agents.tasks.arithmetic import steps


def completion(text, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}


def error(status, message, headers=None, code=None):
    return web.json_response({"error": {"message": message, "code": code}}, status=status, headers=headers)


def prompt_of(body):
    return "\n".join(message["content"] for message in body["messages"])


def expression_in(body):
    return re.findall(r"What is ([-+*\d]+)\?", prompt_of(body))[-1]


def solve(body):
    return f"The answer is {steps(expression_in(body))[-1].result}."


class Server:
    """Answers with `behave(body)`: text, a JSON body, a response, or None to drop the connection."""

    def __init__(self, behave=solve, delay=0.0, port=0, path="/v1"):
        self.behave, self.delay, self._port, self._path = behave, delay, port, path
        self.requests, self.keys = [], set()
        self.headers, self.query = {}, {}  # Those of the latest request.
        self.active = self.most_active = 0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def _start(self):
        app = web.Application()
        app.router.add_post(f"{self._path}/chat/completions", self._answer)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}{self._path}"

    async def _answer(self, request):
        body = await request.json()
        self.requests.append(body)
        self.keys.add(request.headers.get("Authorization", "").removeprefix("Bearer "))
        self.headers, self.query = request.headers, dict(request.query)
        self.active += 1
        self.most_active = max(self.most_active, self.active)
        try:
            answer = self.behave(body)
            if asyncio.iscoroutine(answer):
                answer = await answer
            if not isinstance(answer, web.Response):
                await asyncio.sleep(self.delay)
        finally:
            self.active -= 1
        if answer is None:
            request.transport.abort()
            return web.Response()
        if isinstance(answer, web.Response):
            return answer
        answer = completion(answer) if isinstance(answer, str) else answer
        return events(*_chunks(answer), "[DONE]") if body.get("stream") else web.json_response(answer)


def events(*chunks):
    lines = (chunk if isinstance(chunk, str) else json.dumps(chunk) for chunk in chunks)
    return web.Response(text="".join(f"data: {line}\n\n" for line in lines), content_type="text/event-stream")


def _chunks(answer):
    """A whole completion as a server would stream it: word by word or part by part, reasoning first."""
    if not answer.get("choices"):
        return [answer]
    (choice,) = answer["choices"]
    deltas = []
    for name, value in sorted(choice["message"].items(), key=lambda item: item[0] == "content"):
        if name != "role" and value:
            pieces = re.findall(r"\s*\S+", value) if isinstance(value, str) else [[part] for part in value]
            deltas += [{"choices": [{"delta": {name: piece}}]} for piece in pieces]
    ending = {name: value for name, value in choice.items() if name != "message"}
    return [*deltas, {"choices": [{"delta": {}, **ending}]}, answer | {"choices": []}]


async def drip():
    """A response's body that keeps the connection busy and never says anything."""
    while True:
        yield b" "
        await asyncio.sleep(0.01)
