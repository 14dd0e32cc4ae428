"""Simulated agents of known accuracy, with no server and no Ray, for the search to be run on."""

import re
from collections import Counter
from random import Random

from moot.agents.debate.chat import Reply
from moot.agents.debate.personas import STYLES
from moot.cluster import load_recipe, tune_recipe
from moot.runtime.hosting.host import Clients

from .in_process import without_ray
from .runs import sums

URL = "http://127.0.0.1:9/v1"  # Nothing is ever sent there.


class Population:
    """`first(model, persona, number)` is the chance that a first reply is right, and `revised(model, persona,
    number, heard)` that of a later one, where `heard` says which of the replies that it read were right.

    A wrong reply is one of `mistakes`. A reply is 30 tokens, and a prompt has one for every four letters.
    """

    def __init__(self, first, revised=None, mistakes=50):
        self.first, self.mistakes = first, mistakes
        self.revised = revised or (lambda *asked: first(*asked[:3]))
        self.requests, self.tokens = [], Counter()
        self.failing = lambda prompt: None  # Gives the error that a prompt meets, if any.

    def install(self, monkeypatch):
        without_ray(monkeypatch)
        monkeypatch.setattr(
            Clients, "engine", lambda clients, key, _: _Engine(self, clients.models[key].name)
        )
        return self

    def reply(self, model, request):
        prompt = "\n".join(message["content"] for message in request.messages)
        if error := self.failing(prompt):
            raise error
        number = int(re.search(r"What is (\d+)\+1", prompt)[1])
        persona = max(
            (name for name, style in STYLES.items() if style in prompt), key=lambda n: len(STYLES[n])
        )
        heard = [int(said) == number + 1 for said in re.findall(r"The answer is (\d+)", prompt)]
        chance = self.revised(model, persona, number, heard) if heard else self.first(model, persona, number)
        random = Random(request.preferred_seed)
        answer = number + 1 + (0 if random.random() < chance else random.randint(1, self.mistakes))
        self.requests.append((number, model, prompt, request.preferred_seed))
        self.tokens[model] += len(prompt) // 4 + 30
        return Reply(f"The answer is {answer}.", "stop", len(prompt) // 4, 30)


class _Engine:
    def __init__(self, population, model):
        self.population, self.model = population, model

    async def generate(self, request, on_text=None):
        if request.meter:
            return await request.meter(request, self._send)
        return await self._send(request)

    async def _send(self, request):
        return self.population.reply(self.model, request)


def tuned(out, problems=300, start_from=None, **overrides):
    recipe = {"model": {"name": "m", "url": URL}, "task": {"source": sums(range(problems)), "holdout": 0.3}}
    settings = {key.replace("__", "."): value for key, value in overrides.items()}
    return tune_recipe(load_recipe(recipe, settings), out, start_from)


def gain(found, over):
    (row,) = (row for row in found["held_out"]["rows"] if row["method"] == found["best"])
    return row["versus"].get(over)


def one_expert():
    """Nobody solves what the expert cannot, so no team is better."""
    return Population(lambda _, persona, n: (n % 10 < 8) * (1 if persona == "self_critique" else 0.4))


def independent():
    """Votes help, and an agent that revises only copies the first reply that it reads."""
    return Population(lambda *_: 0.55, lambda *asked: asked[3][0])


def persuadable():
    """Only `program_of_thought` gains by a second round."""
    return Population(
        lambda *_: 0.3, lambda _, persona, n, heard: 0.9 if persona == "program_of_thought" else 0.3
    )


def coins():
    """Every team is right on half of the problems, by a luck of its own."""
    return Population(lambda *_: 0.5, mistakes=1)


def slight_edge():
    """`self_critique` is right on 60% of the problems, and the others on 50%. A second round adds nothing."""
    return Population(
        lambda _, persona, n: 0.6 if persona == "self_critique" else 0.5, lambda *asked: asked[3][0], 2
    )
