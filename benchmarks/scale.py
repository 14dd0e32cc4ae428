"""Moot's own overhead, against simulated engines. See docs/speed.md."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cyclopts
import psutil

HERE = Path(__file__).resolve().parent


def measure(
    name: str, command: Callable[[list[str]], list[Any]], engines: int = 1, slots: int = 1, seconds: float = 0
) -> None:
    """The rate is the server's count, from the first request to the last."""
    simulator = [sys.executable, HERE / "simulated_server.py", str(engines), str(slots), str(seconds)]
    with subprocess.Popen(simulator, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        arguments, memory = command(json.loads(server.stdout.readline())), 0
        started, client = time.time(), psutil.Popen(arguments, stdout=subprocess.DEVNULL)
        while client.poll() is None:
            with suppress(psutil.Error):
                memory = max(memory, client.memory_info().rss)
            time.sleep(0.2)
        served = json.loads(server.communicate()[0])
    assert client.returncode == 0
    row = {
        "work": name,
        "turns": served["turns"],
        "turns_a_second": round(served["turns"] / (served["last"] - served["first"]), 1),
        "seconds_to_first_request": round(served["first"] - started, 1),
        "driver_mb": round(memory / 1e6),
    }
    print(json.dumps(row), flush=True)


def moot(out: Path, debates: int, *settings: str) -> Callable[[list[str]], list[Any]]:
    command = [
        Path(sys.executable).with_name("moot"),
        "debate",
        "--model=m",
        f"--limit={debates}",
        "--out",
        out,
    ]
    command += [f"--set={setting}" for setting in ("debate.examples=0", "debate.stop_early=false", *settings)]
    return lambda urls: [*command, *(f"--url={url}" for url in urls)]


def plain(folder: Path, debates: int) -> Callable[[list[str]], list[Any]]:
    def command(urls: list[str]) -> list[Any]:
        job = {"url": urls[0], "model": "m", "rounds": 2, "max_tokens": 512, "temperature": 0.7}
        job |= {"questions": [f"What is {n}+1?" for n in range(debates)], "styles": ["Solve it."] * 3}
        (folder / "job.json").write_text(json.dumps(job))
        return [sys.executable, HERE / "peers/plain.py", folder / "job.json"]

    return command


def main(only: tuple[str, ...] = ("overhead", "engines", "memory")) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if "overhead" in only:
            for repeat in range(3):
                measure("plain script", plain(folder, 2500))
                measure("moot", moot(folder / f"overhead{repeat}", 2500))
        if "engines" in only:
            for engines in (1, 8):
                command = moot(folder / f"engines{engines}", 160 * engines, "model.concurrency=48")
                measure(f"{engines} engines", command, engines, slots=48, seconds=0.75)
        if "memory" in only:
            single = ("debate.agents=1", "debate.rounds=1")
            for debates in (10_000, 100_000):
                measure(f"{debates} debates", moot(folder / str(debates), debates, *single))
            measure("resume after 100000", moot(folder / "100000", 100_100, *single))


if __name__ == "__main__":
    cyclopts.run(main)
