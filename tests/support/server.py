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

    def __init__(self, behave=solve, delay=0.0, port=0):
        self.behave, self.delay, self._port = behave, delay, port
        self.requests, self.keys = [], set()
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
        app.router.add_post("/v1/chat/completions", self._answer)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _answer(self, request):
        body = await request.json()
        self.requests.append(body)
        self.keys.add(request.headers["Authorization"].removeprefix("Bearer "))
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
        if body.get("stream"):
            return _streamed(answer)
        return web.json_response(completion(answer) if isinstance(answer, str) else answer)


def _streamed(text):
    chunks = [{"choices": [{"delta": {"content": word}}]} for word in re.findall(r"\s*\S+", text)]
    chunks += [{"choices": [{"delta": {}, "finish_reason": "stop"}]}, completion("") | {"choices": []}]
    events = [f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"]]
    return web.Response(text="".join(events), content_type="text/event-stream")
