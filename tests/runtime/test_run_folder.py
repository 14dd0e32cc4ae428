import json
import resource
import threading

import pytest

from moot.agents.errors import InputError
from moot.runtime.store import lease
from moot.runtime.store.run import Run
from moot.runtime.store.shards import Shards


@pytest.fixture(params=["local", "memory"])
def run(request, tmp_path):
    return Run(tmp_path / "run" if request.param == "local" else f"memory://{tmp_path}/run")


def test_a_stage_with_results_refuses_other_settings_by_name(run):
    stage = run.stage("debate")
    stage.begin({"sampling": {"temperature": 0.7}})
    stage.begin({"sampling": {"temperature": 0.5}})
    stage.finish({"debates": 1})
    with pytest.raises(InputError, match=r"sampling\.temperature was 0\.5 and is now 0\.7"):
        stage.begin({"sampling": {"temperature": 0.7}})
    assert stage.result == {"debates": 1}


def test_only_one_of_many_writers_gets_the_folder(tmp_path):
    run, outcomes, done = Run(tmp_path), [], threading.Barrier(6, timeout=30)

    def write():
        try:
            with run.writing():
                outcomes.append("wrote")
                done.wait()
        except InputError:
            outcomes.append("refused")
            done.wait()

    threads = [threading.Thread(target=write) for _ in range(6)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert sorted(outcomes) == ["refused"] * 5 + ["wrote"]
    with run.writing():
        assert lease.holder(run)


def test_the_lease_of_a_dead_machine_lapses(run):
    run.write_json("lease/1", {"machine": "elsewhere 0", "pid": 1, "beat": 7, "released": False})
    assert lease.holder(run, patience=0.3) is None


def test_other_peoples_folders_and_newer_formats_are_left_alone(run):
    run.write("notes.txt", b"mine")
    with pytest.raises(InputError, match="not a Moot run"), run.writing():
        pass
    assert run.names() == ["notes.txt"]
    run.write("run.json", json.dumps({"format": 99}).encode())
    with pytest.raises(InputError, match="upgrade Moot"):
        run.find("debate")


def test_a_damaged_shard_is_named(run):
    run.write("debate/traces/1.parquet", b"PAR1")
    with pytest.raises(InputError, match=r"1\.parquet is damaged"):
        list(Shards(run.stage("debate")))


def test_a_file_that_cannot_be_written_does_not_pass_for_a_taken_one(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            Run(tmp_path).create("1", b"lease")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
