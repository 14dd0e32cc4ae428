"""distilabel, with one generation step for each round, and every agent's prompt in the same batch."""

from collections.abc import Iterator
from typing import Any

from classic import prompt, read_job, write_replies
from distilabel.models import OpenAILLM
from distilabel.pipeline import Pipeline
from distilabel.steps import LoadDataFromDicts, Step, StepInput
from distilabel.steps.tasks import ChatGeneration

job = read_job()
agents = len(job["styles"])
batch = 256 // agents * agents


class Revise(Step):
    def process(self, rows: StepInput) -> Iterator[list[dict[str, Any]]]:
        said = {(row["index"], row["seat"]): row["generation"] for row in rows}
        yield [turn(index, seat, [said[index, other] for other in range(agents)]) for index, seat in said]


def turn(index: int, seat: int, last_round: list[str]) -> dict[str, Any]:
    messages = prompt(job["styles"][seat], job["questions"][index], seat, last_round)
    return {"index": index, "seat": seat, "messages": messages}


def generation() -> ChatGeneration:
    sampling = {"max_new_tokens": job["max_tokens"], "temperature": job["temperature"]}
    llm = OpenAILLM(model=job["model"], base_url=job["url"], api_key="none", generation_kwargs=sampling)
    return ChatGeneration(llm=llm, input_batch_size=batch)


if __name__ == "__main__":
    with Pipeline(name="debate", cache_dir="cache") as pipeline:
        rows = [turn(index, seat, []) for index in range(len(job["questions"])) for seat in range(agents)]
        last = LoadDataFromDicts(data=rows, batch_size=batch) >> generation()
        for _ in range(job["rounds"] - 1):
            last = last >> Revise(input_batch_size=batch) >> generation()
    replies: list[list[str]] = [[] for _ in job["questions"]]
    for row in pipeline.run(use_cache=False)["default"]["train"]:
        replies[row["index"]].append(row["generation"] or "")
    write_replies(replies)
