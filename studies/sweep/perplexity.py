"""How unlikely the unsteered model finds each steered reply."""

from collections.abc import Sequence
from itertools import chain

from ...agents.debate.prompts import messages
from ...runtime.blocking import wait_for
from ...runtime.config import ModelSettings
from ...runtime.progress import console
from ...runtime.ray_session import ray_session
from ...runtime.scheduler.job import GenerationJob
from ...trainers.vectors.contrasts import ReplyInContext

Loss = tuple[float, int]
"""A reply's negative log probability, and its tokens."""
_FILE = "losses.json"
_CHUNK = 128


def losses_of(arm: str, jobs: Sequence[GenerationJob]) -> list[list[Loss]]:
    """For each finished job of one model, in the order of its problems. They are stored with the job."""
    if left := [job for job in jobs if not _stored(job).keys() >= {problem.id for problem in job.problems()}]:
        seat, rules = left[0].team.agents[0], left[0].team.rules
        said = [[(trace.problem, trace.turns[0].text) for trace in job.traces()] for job in left]
        distinct = list(dict.fromkeys(chain(*said)))  # Nearby strengths often give the same reply.
        texts = [
            ReplyInContext(messages(seat.name, seat.persona, p, [], rules), reply) for p, reply in distinct
        ]
        console.print(f"sweep: the perplexity of {len(texts):,} replies of {arm}")
        with ray_session():
            losses = dict(zip(distinct, wait_for(_measure(seat.model, texts)), strict=True))
        for job, pairs in zip(left, said, strict=True):
            job.stage.write_json(_FILE, {problem.id: losses[problem, reply] for problem, reply in pairs})
    stored = [_stored(job) for job in jobs]
    return [
        [known[problem.id] for problem in job.problems()] for job, known in zip(jobs, stored, strict=True)
    ]


def _stored(job: GenerationJob) -> dict[str, Loss]:
    return job.stage.read_json(_FILE) if job.stage.exists(_FILE) else {}


async def _measure(model: ModelSettings, texts: Sequence[ReplyInContext]) -> list[Loss]:
    from ...trainers.vectors.readers import readers

    chunks = [(texts[start : start + _CHUNK],) for start in range(0, len(texts), _CHUNK)]
    async with readers(model.name, len(chunks), dtype=model.dtype) as pool:
        return list(chain(*await pool.map("losses", chunks)))
