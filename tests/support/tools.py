"""Teams with tools, and a server's replies that call them."""

import json

from moot.cluster.recipe.loading import load_recipe

from .server import completion


def population(city: str, year: int = 2020) -> int:
    """How many people live in a city."""
    return {"Umea": 130_000, "Lund": 94_000}[city] + year - 2020


def team_with(tools, model="m", agents=1, changes=None, **debate):
    """Only the first agent has the tools."""
    debate = {"agents": agents, "rounds": min(agents, 2), "stop_early": False, **debate}
    return load_recipe(
        {"model": model, "debate": debate, "agents": {"agent_1": {"tools": tools}}}, changes or {}
    ).team()


def call(name, id="call_1", **arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def calling(*calls, text=None, **message):
    return completion(text, "tool_calls", tool_calls=list(calls), **message)


def results_in(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]
