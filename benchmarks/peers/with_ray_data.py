"""Ray Data, with whole debates in one batch step, so that no round waits for another debate's.

Its own HTTP processor awaits a batch's requests one at a time, and would be many times slower.
"""

import asyncio
from typing import Any

import classic
import plain

from moot.runtime.ray_session import ray_session

if __name__ == "__main__":
    job = classic.read_job()

    def debate(batch: dict[str, Any]) -> dict[str, Any]:
        return {**batch, "replies": asyncio.run(plain.debate_all(job, list(batch["question"])))}

    with ray_session():
        import ray.data

        for module in (classic, plain):
            ray.cloudpickle.register_pickle_by_value(module)
        items = [{"index": index, "question": question} for index, question in enumerate(job["questions"])]
        rows = (
            ray.data.from_items(items, override_num_blocks=1).map_batches(debate, batch_size=256).take_all()
        )
    classic.write_replies([list(row["replies"]) for row in sorted(rows, key=lambda row: row["index"])])
