"""The endpoint in a process of its own, and what it must do on either engine."""

import asyncio
import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import numpy as np
import openai
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from moot.agents.debate.chat import user
from moot.runtime.steering.files import load_vectors, save_vector
from moot.runtime.steering.vectors import Vector
from moot.runtime.store.folder import Folder
from moot.runtime.store.run import Run
from support.debates import MOOT
from support.endpoint import through_tls
from support.models import CHATML, save_tiny_model
from support.nodes import free_port

ADMIN = {"Authorization": "Bearer admin"}


@contextmanager
def background(command, log, ready, **variables):
    """Run a server until the block ends, entering it once the server's log holds `ready`."""
    # vLLM then keeps its worker in the engine's process, as it does on one GPU, and starts sooner.
    environment = os.environ | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"} | variables
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT, env=environment)
    try:
        deadline = time.monotonic() + 300
        while ready not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield process
    finally:
        if process.poll() is None:
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()


@dataclass
class Server:
    process: psutil.Popen
    url: str
    folder: Path
    model: str

    def client(self):
        return openai.AsyncOpenAI(base_url=self.url, api_key="none", max_retries=0, timeout=60)

    def file(self, sign):
        """The vector `agent_1`, or its opposite, as an upload."""
        first = load_vectors(Folder(self.folder / "run/vectors"), self.model)["agent_1"]
        save_vector(Folder(self.folder), replace(first, values=sign * first.values), self.model)
        return (self.folder / "agent_1.safetensors").read_bytes()

    async def metric(self, name, **labels):
        """Its value on each replica."""
        async with httpx2.AsyncClient(timeout=30) as http:
            page = (await http.get(self.url.replace("v1", "metrics"))).text
        samples = (sample for family in text_string_to_metric_families(page) for sample in family.samples)
        return [s.value for s in samples if s.name == name and s.labels.items() >= labels.items()]

    async def until_idle(self):
        async with asyncio.timeout(20):
            while any(await self.metric("moot_active_requests")):
                await asyncio.sleep(0.1)

    def family(self):
        return [self.process, *self.process.children(recursive=True)]

    async def busiest(self):
        """The most CPU seconds that any one of its processes uses in the next second."""
        before = {member: sum(member.cpu_times()[:2]) for member in self.family()}
        await asyncio.sleep(1)
        return max(
            sum(member.cpu_times()[:2]) - used for member, used in before.items() if member.is_running()
        )


@contextmanager
def serving(folder, engine, *settings):
    run = Run(folder / "run")
    with run.writing():
        for stage in map(run.stage, ("sft", "vectors")):
            stage.begin({})
            stage.finish({"seconds": 1})
    # With tied random weights a greedy reply begins by repeating the prompt's last token, and never ends.
    # That token must not be space, which an engine holds back at the start of a reply.
    template = CHATML.replace("assistant\n", "assistant:")
    model = save_tiny_model(
        folder / "run/sft/model", template=template, max_position_embeddings=32768, tie_word_embeddings=True
    )
    values = np.random.default_rng(0).normal(0, 1, 64).astype(np.float32)
    save_vector(run.stage("vectors"), Vector("agent_1", 0, values), model)
    recipe = {"model": {"name": model}, "debate": {"examples": 0, "sampling": {"max_tokens": 2}}}
    run.write_json("recipe.json", recipe)
    port = free_port()
    url = f"http://127.0.0.1:{port}/v1"
    command = [
        MOOT,
        "serve",
        str(run),
        f"--port={port}",
        f"--set=model.engine={engine}",
        "--set=serve.max_tokens=30000",
        *(f"--set={setting}" for setting in settings),
    ]
    with background(command, folder / "log", url, MOOT_ADMIN_KEY="admin") as process:
        yield Server(process, url, folder, model)


def ask(client, content="Hello", max_tokens=8, **options):
    return client.chat.completions.create(
        model="moot", messages=[user(content)], max_tokens=max_tokens, temperature=0, **options
    )


async def streamed_text(stream):
    return "".join([chunk.choices[0].delta.content async for chunk in stream])


class EndpointChecks:
    """Subclasses supply a `server` fixture. The last check stops it."""

    replicas = 1

    async def test_each_request_has_its_own_steering(self, server):
        async with server.client() as client:
            asked = [ask(client, extra_body={"steering": {"agent_1": s}}) for s in (0, 4, -4, 0)]
            plain, up, down, again = [r.choices[0].message.content for r in await asyncio.gather(*asked)]
            stream = await ask(client, stream=True, extra_body={"steering": {"agent_1": 4}})
            assert await streamed_text(stream) == up
        assert plain == again
        assert len({plain, up, down}) == 3

    async def test_a_vector_replaced_under_its_name_takes_effect_at_once(self, server):
        async def reply(client, name, strength):
            return (await ask(client, extra_body={"steering": {name: strength}})).choices[0].message.content

        async with server.client() as client, httpx2.AsyncClient(headers=ADMIN) as http:
            for sign in (1, -1):
                (await http.put(f"{server.url}/steering/new", content=server.file(sign))).raise_for_status()
                assert await reply(client, "new", 4) == await reply(client, "agent_1", 4 * sign)

    async def test_json_is_enforced_and_the_usual_settings_are_taken(self, server):
        shape = {"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}
        wanted = {"name": "n", "schema": shape | {"additionalProperties": False}}
        async with server.client() as client:
            reply = await ask(
                client, max_tokens=200, response_format={"type": "json_schema", "json_schema": wanted}
            )
            plain, penalized = [
                (await ask(client, frequency_penalty=penalty, extra_body={"top_k": 5}))
                .choices[0]
                .message.content
                for penalty in (0, 2)
            ]
        assert json.loads(reply.choices[0].message.content) in ({"n": 1}, {"n": 2})
        assert len(set(plain)) < len(set(penalized))

    async def test_a_stream_passes_a_tls_proxy_as_it_is_written_and_stops_with_its_client(self, server):
        async with through_tls(urlsplit(server.url).port) as client:
            async with await ask(client, max_tokens=30000, stream=True) as endless:
                assert [(await anext(endless)).choices[0].finish_reason for _ in range(3)] == [None] * 3
            whole = (await ask(client)).choices[0].message.content
            assert await streamed_text(await ask(client, stream=True)) == whole
        await server.until_idle()

    async def test_health_and_metrics_cover_every_replica(self, server):
        async with server.client() as client, httpx2.AsyncClient() as http:
            assert (await http.get(server.url.replace("v1", "health"))).is_success
            before = await server.metric("moot_tokens_total", kind="completion")
            await asyncio.gather(*(ask(client) for _ in range(6)))
        after = await server.metric("moot_tokens_total", kind="completion")
        assert sum(after) - sum(before) == 6 * 8
        assert len(await server.metric("moot_active_requests")) == self.replicas

    async def test_an_oversized_stream_is_refused_before_it_starts(self, server):
        async with server.client() as client:
            with pytest.raises(openai.BadRequestError, match="context holds 32768"):
                await ask(client, "x" * 40000, stream=True)

    async def test_clients_that_leave_stop_their_work_and_nobody_else_s(self, server):
        async with server.client() as client:
            counted = {"stream": True, "stream_options": {"include_usage": True}}
            streams = await asyncio.gather(*(ask(client, max_tokens=n, **counted) for n in (30000, 100) * 2))
            for stream in streams[::2]:
                await stream.close()
            with pytest.raises(openai.APITimeoutError):
                await ask(client, max_tokens=30000, timeout=1)
            for stream in streams[1::2]:
                assert [chunk async for chunk in stream][-1].usage.completion_tokens == 100
            assert (await ask(client)).usage.completion_tokens == 8
        assert any([await server.busiest() < 0.2 for _ in range(4)])

    def test_nothing_listens_beyond_loopback(self, server):
        sockets = [found for member in server.family() for found in member.net_connections()]
        hosts = {ip_address(s.laddr.ip.removeprefix("::ffff:")) for s in sockets if s.status == "LISTEN"}
        assert hosts
        assert all(host.is_loopback for host in hosts), hosts

    def test_ctrl_c_leaves_no_process(self, server):
        _, *children = server.family()
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
        _, left = psutil.wait_procs(children, timeout=5)
        assert [child.cmdline() for child in left if child.status() != psutil.STATUS_ZOMBIE] == []
