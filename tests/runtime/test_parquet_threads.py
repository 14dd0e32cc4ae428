"""Arrow's threads can abort a process as it exits, so reading Parquet starts none."""

import subprocess
import sys

PROGRAM = """
import sys, psutil
from moot.agents.tasks.columns import Columns
from moot.agents.tasks.tables import read_table
from moot.runtime.store.folder import Folder
from moot.runtime.store.shards import Shards

shards = Shards(Folder(sys.argv[1]))
shards.add([{"id": "a", "sample": 0, "question": "What is 1+1?"}])
before = psutil.Process().num_threads()
path = f"{shards.folder}/{shards.folder.names()[0]}"
rows = [*shards.records(), *read_table(path, Columns(("id", "question"), ("question",)))]
print(len(rows), psutil.Process().num_threads() - before)
"""


def test_reading_shards_and_problem_files_starts_no_thread(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path], text=True) == "2 0\n"
