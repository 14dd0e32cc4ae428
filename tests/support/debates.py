"""Debates with scripted agents, and the command line in this process or another."""

import json
import subprocess
import sys
from pathlib import Path

from moot.agents.debate.chat import Reply
from moot.agents.problem import Problem
from moot.cluster.recipe.loading import load_recipe

ROOT = Path(__file__).parents[2]
MOOT = str(Path(sys.executable).with_name("moot"))
SUM = Problem("sum", "What is 2+3?", "5", "number")


class Scripted:
    """An engine whose replies come from `script(name, call number, prompt)`."""

    def __init__(self, name, script, prompts):
        self.name, self.script, self.prompts = name, script, prompts.setdefault(name, [])

    async def generate(self, request, on_text=None):
        self.prompts.append("\n".join(message["content"] for message in request.messages))
        reply = self.script(self.name, len(self.prompts), self.prompts[-1])
        return reply if isinstance(reply, Reply) else Reply(reply, "stop", 10, 5)


async def play(script, problem=SUM, judges=(), sample=0, **debate):
    """One debate, and the prompts that each speaker got. `script` may be each agent's answers by round."""
    if not callable(script):
        answers, debate = script, {"agents": len(script), **debate}

        def script(name, call, _):
            answer = answers[int(name.removeprefix("agent_")) - 1][call - 1]
            return "I give up." if answer is None else f"Said by {name} in {call}. The answer is {answer}."

    names = [f"agent_{seat + 1}" for seat in range(debate.get("agents", 3))]
    team = load_recipe(
        {
            "debate": {"examples": 0, **debate},
            "agents": {name: {"model": name} for name in names},
            "judges": {name: {"model": name} for name in judges},
        }
    ).team()
    return await play_team(team, script, problem, sample, lambda seat: seat.name)


async def play_team(team, script, problem, sample, name_of):
    prompts = {}
    engines = {seat.model.key: Scripted(name_of(seat), script, prompts) for seat in team.speakers}
    trace = await team.play(problem, engines, sample)
    return (await team.score(trace, engines) if team.scored else trace), prompts


def moot(*arguments, **options):
    return subprocess.run(
        [MOOT, *map(str, arguments)], capture_output=True, text=True, timeout=800, **options
    )


def write_problems(path, count):
    rows = [{"id": f"p{n}", "question": f"What is {n}+1?", "answer": str(n + 1)} for n in range(count)]
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)
