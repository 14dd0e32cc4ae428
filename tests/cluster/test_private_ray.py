"""What a command leaves on the machine and on the network when it starts its own Ray."""

import os
import signal
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from ipaddress import ip_address

import psutil
import pytest

from moot.runtime.store.exports import debates_of
from support.debates import MOOT, moot
from support.nodes import until
from support.server import Server


@contextmanager
def proxy():
    """Stands where every outside HTTP request would go, and passes none on."""
    seen = []

    class Note(socketserver.StreamRequestHandler):
        def handle(self):
            seen.append(self.rfile.readline().decode())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Note) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        names = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"]
        yield dict.fromkeys(names, url) | {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}, seen
        server.shutdown()


def addresses(processes):
    for process in processes:
        with suppress(psutil.Error):
            for connection in process.net_connections("inet"):
                for end in filter(None, (connection.laddr, connection.raddr)):
                    address = ip_address(end.ip)
                    yield getattr(address, "ipv4_mapped", None) or address


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_stays_on_loopback_and_an_interrupt_leaves_only_saved_work(tiny_model, tmp_path, stop):
    run = tmp_path / "run"
    command = ["debate", "--model", tiny_model, "--set", "debate.sampling.max_tokens=4", "--out", run]
    with proxy() as (variables, requests):
        # As a user has it: none of the suite's own settings for Ray.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        environment |= variables
        driver = subprocess.Popen(
            [MOOT, *command, "--limit", "50000"],
            env=environment,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + 240
            while not list(run.glob("debate/traces/*.parquet")):
                assert driver.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
            used = set(addresses(family))
            second = moot(*command)
            os.killpg(driver.pid, stop)  # A terminal signals the whole group.
            said = driver.communicate(timeout=60)[1].decode()
        finally:
            driver.kill()
        assert requests == []
        fetch = "import urllib.request; urllib.request.urlopen('http://127.0.0.2:9/')"
        subprocess.run([sys.executable, "-c", fetch], env=environment, capture_output=True)
        assert len(requests) == 1  # So the proxy would have seen one.

    assert used
    assert all(address.is_loopback for address in used), used
    assert (second.returncode, f"process {driver.pid} on" in second.stderr) == (2, True)
    assert (driver.returncode, "Traceback" in said) == (130, False), said
    assert "Finished work is saved" in said
    assert [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
    saved = [trace.problem.id for trace in debates_of(run)]
    assert len(saved) == len(set(saved)) > 0


@pytest.mark.parametrize(
    ("victim", "stage"),
    [("raylet", "debate"), ("gcs_server", "debate"), pytest.param("raylet", "sft", marks=pytest.mark.slow)],
)
def test_the_death_of_rays_own_process_stops_the_command_resumably(tiny_model, tmp_path, victim, stage):
    sign = {"debate": "debate/traces/*.parquet", "sft": "sft/checkpoint.json"}[stage]
    with Server(delay=0.05) as server:
        flags = ["--model=m", f"--url={server.url}", "--limit=50000" if stage == "debate" else "--limit=4"]
        settings = [
            f"student={tiny_model}",
            "sft.epochs=9999",
            "train.checkpoint_seconds=0",
            "model.concurrency=9",
        ]
        command = [MOOT, "run", *flags, *(f"--set={each}" for each in settings), "--out", tmp_path]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as driver:
            try:
                until(lambda: driver.poll() is not None or list(tmp_path.glob(sign)))
                family = psutil.Process(driver.pid).children(recursive=True)
                next(process for process in family if process.name() == victim).kill()
                said = driver.communicate(timeout=120)[1]
            finally:
                driver.kill()
    assert (driver.returncode, "Traceback" in said) == (1, False), said
    assert f"Ray's {victim} process died" in said
    assert "Finished work is saved" in said
    assert list(debates_of(tmp_path))
    until(lambda: not [p for p in family if p.is_running() and p.status() != psutil.STATUS_ZOMBIE], 30)
