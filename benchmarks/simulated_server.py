"""Simulated engines, one a port, which report their own rate.

simulated_server.py ENGINES SLOTS SECONDS [ANSWERS]
"""

import asyncio
import json
import sys
import time
from itertools import cycle

import uvloop
from aiohttp import web

TEXT = "First we add the two numbers, and then we check the sum. " * 5 + "The answer is 5."
BODY = json.dumps(
    {
        "id": "0",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": TEXT}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 200, "completion_tokens": 80, "total_tokens": 280},
    }
).encode()


async def serve(engines: int, slots: int, seconds: float, answers: int) -> None:
    """Prints the URLs, serves until standard input closes, and prints what it served."""
    served = {"turns": 0, "first": 0.0, "last": 0.0}
    bodies = cycle(BODY.replace(b"is 5", b"is %d" % (5 + other)) for other in range(answers))

    async def start() -> str:
        room = asyncio.Semaphore(slots)

        async def answer(request: web.BaseRequest) -> web.Response:
            served["first"] = served["first"] or time.time()
            streamed = b'"stream":true' in await request.read()
            if seconds:
                async with room:
                    await asyncio.sleep(seconds)
            served["turns"], served["last"] = served["turns"] + 1, time.time()
            if streamed:
                return web.Response(body=b"data: %b\n\n" % next(bodies), content_type="text/event-stream")
            return web.Response(body=next(bodies), content_type="application/json")

        server = await asyncio.get_running_loop().create_server(
            web.Server(answer), "127.0.0.1", 0, backlog=2048
        )
        return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"

    print(json.dumps([await start() for _ in range(engines)]), flush=True)
    await asyncio.to_thread(sys.stdin.read)
    print(json.dumps(served), flush=True)


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), int([*sys.argv, 1][4])))
