"""General prompts, whose replies from the base model remind the student how to chat.

They share no topic and no instruction with `checks.py`, so the measure is not trained on.
"""

from itertools import product

from ...agents.debate.chat import assistant, user
from ...agents.digest import digest
from ...agents.problem import Problem

_TOPICS = """
autumn, baking bread, beekeeping, bicycles, board games, bridges, camping, chess, city parks, clocks,
coral reefs, cycling to work, deserts, electric cars, ancient Egypt, friendship, gardening, glaciers,
honest feedback, jazz, job interviews, learning a language, lighthouses, maps, moving house, museums,
photography, pottery, public speaking, recycling, remote work, running, saving money, sleep, solar power,
teamwork, the printing press, vaccines, volcanoes, whales
"""
_REQUESTS = (
    "Tell me about {} in a few sentences.",
    "Explain {} to a child of eight.",
    "What do people often get wrong about {}? Keep it short.",
    "Write a short poem about {}.",
    "Write a brief, friendly message that invites a colleague to a talk on {}.",
    "Suggest a title and an opening line for an article on {}.",
    "What is the best thing about {}, and what is the worst?",
    "I have to give a two-minute talk on {}. What should I say first?",
    "Write a very short story that involves {}.",
    "Make up a quiz question about {}, and give its answer.",
    "Summarise why {} might matter to someone, in a formal tone.",
    "Write a short dialogue between two friends about {}.",
)
_OPENINGS = (
    ("I have been reading about {} lately.", "That sounds interesting. What would you like to know?"),
    ("Can we talk about {}?", "Of course. Where shall we start?"),
)
_FOLLOW_UPS = ("Where should a beginner start with it?", "Give me one surprising fact about it.")


def general_prompts(count: int) -> list[Problem]:
    """Up to `count`, in an order that mixes the topics. A higher count only adds to them."""
    topics = [topic.strip() for topic in _TOPICS.split(",")]
    conversations = [((), request.format(topic)) for topic, request in product(topics, _REQUESTS)]
    conversations += [
        ((user(said.format(topic)), assistant(replied)), question)
        for topic, (said, replied), question in product(topics, _OPENINGS, _FOLLOW_UPS)
    ]
    problems = [
        Problem(f"chat_{number}", question, kind="open", history=history)
        for number, (history, question) in enumerate(conversations)
    ]
    return sorted(problems, key=lambda problem: digest(problem.id))[:count]
