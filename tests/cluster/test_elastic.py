"""Debates on a real cluster whose actors, nodes and driver come and go."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import Request, urlopen

import pyarrow.parquet as pq
import pytest

from moot.runtime.store.exports import debates_of
from support.debates import MOOT
from support.nodes import Nodes, until
from support.server import Server, expression_in, solve

pytestmark = pytest.mark.slow

DEMAND = """
import json, sys
from ray.autoscaler.v2.sdk import get_cluster_status
demand = get_cluster_status(sys.argv[1]).resource_demands.ray_task_actor_demand
print(json.dumps([dict(each.bundle) for group in demand for each in group.bundles_by_count]))
"""


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with Nodes(tmp_path_factory.mktemp("home"), cpus=[1], jobs=True) as nodes:
        yield nodes


@contextmanager
def driver(nodes, run, *arguments):
    command = [MOOT, "debate", "--out", run, *map(str, arguments)]
    with subprocess.Popen(command, env=nodes.environment | {"RAY_ADDRESS": nodes.address}) as process:
        try:
            yield process
        finally:
            process.kill()


def saved(run):
    return sum(pq.read_metadata(shard).num_rows for shard in run.glob("debate/traces/*.parquet"))


def test_a_backlog_asks_for_a_node_and_uses_the_one_that_joins(nodes, tiny_model, tmp_path):
    def demand():
        asked = subprocess.check_output([sys.executable, "-c", DEMAND, nodes.address], env=nodes.environment)
        return json.loads(asked.splitlines()[-1])

    def metrics():
        key = {"Authorization": f"Bearer {nodes.environment['RAY_AUTH_TOKEN']}"}
        with urlopen(Request(f"http://127.0.0.1:{nodes.metrics_port}/metrics", headers=key)) as page:
            return [line for line in page.read().decode().splitlines() if line.startswith("ray_moot_")]

    settings = [
        "model.replicas.max=2",
        "debate.sampling.max_tokens=2",
        "debate.examples=0",
        "debate.rounds=1",
    ]
    flags = ["--model", tiny_model, "--limit", 100_000, *(f"--set={setting}" for setting in settings)]
    with driver(nodes, tmp_path, *flags):
        assert until(demand) == [{"CPU": 1}]
        node = nodes.add()
        until(lambda: any(tiny_model in line and line.endswith(" 2.0") for line in metrics()))
        assert any('outcome="saved"' in line for line in metrics())
        second = max(nodes.actors("EngineActor"), key=lambda process: process.create_time())
        used = second.cpu_times().user
        until(lambda: second.cpu_times().user > used + 1)
    nodes.kill(node)


def test_ten_thousand_debates_outlive_actors_a_node_and_the_driver(nodes, tmp_path):
    run, node, answered = tmp_path / "run", nodes.add(), set()

    def behave(body):
        answered.add(expression_in(body))
        return solve(body)

    def go_on(debates):
        before = saved(run)
        until(lambda: saved(run) > before + debates)

    with Server(behave) as server:
        # A rate limit puts the URL behind an engine actor, so that there is one to kill.
        settings = ["model.requests_per_minute=1e9", "debate.persona_actors=2", "debate.examples=0"]
        flags = ["--model=m", "--url", server.url, "--limit=10000", "--agents=2"]
        flags += [f"--set={setting}" for setting in settings]
        with driver(nodes, run, *flags) as first:
            go_on(300)
            for kind in ("PersonaActor", "EngineActor"):
                nodes.actors(kind)[0].kill()
                go_on(300)
            nodes.kill(node)
            nodes.add()
            go_on(300)
            first.kill()
        kept = {trace.problem.id for trace in debates_of(run)}
        assert len(kept) < 10_000
        time.sleep(3)  # The dead driver's actors go, and their last requests with them.
        answered.clear()
        with driver(nodes, run, *flags) as second:
            assert second.wait(600) == 0
    assert not kept & answered
    traces = list(debates_of(run))
    assert len(traces) == len({trace.problem.id for trace in traces}) == 10_000
    assert all(trace.correct and len(trace.turns) == 2 for trace in traces)
