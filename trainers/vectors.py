"""Agent vectors: how the SFT model's state differs when an agent's tag is followed by that agent's words."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import nsmallest
from typing import Any

import numpy as np

from ..agents.chat import user
from ..agents.errors import InputError
from ..agents.grading import is_correct
from ..agents.trace import Trace
from ..agents.trace_text import CONSENSUS, agent_tag, defuse
from ..runtime.folder import Folder
from ..runtime.model_files import local_model
from ..runtime.ray_session import cluster_has_gpu, node_cpus, ray_session
from ..runtime.steering import Vector
from ..runtime.tokens import as_text, encode_chat
from ..runtime.vector_files import save_vector
from .vectors_settings import VectorSettings


def extract_vectors(
    traces: Iterable[Trace], model: str, settings: VectorSettings, stage: Folder
) -> dict[str, Any]:
    """Save one vector for each agent in `stage`, computed on a Ray worker."""
    usable = (t for t in traces if len(t.rounds[0]) > 1 and all(turn.text.strip() for turn in t.rounds[0]))
    # Right first replies come first, so that a vector carries an agent's manner and not its mistakes.
    debates = nsmallest(settings.debates, usable, key=_wrong_replies)
    if not debates:
        raise InputError("Agent vectors need debates in which at least two agents spoke.")
    with ray_session():
        import ray

        from ..runtime.actors import result
        from ..runtime.debates import wait_for

        resources: dict[str, Any] = {"num_gpus": 1} if cluster_has_gpu() else {"num_cpus": min(node_cpus())}
        # max_calls ends the worker afterwards, which frees the model's memory.
        task = ray.remote(max_calls=1, **resources)(agent_vectors)
        vectors, base = wait_for(result(task.remote(debates, model, settings)))
    for vector in vectors:
        save_vector(stage, vector, base)
    lengths = {vector.name: float(np.linalg.norm(vector.values)) for vector in vectors}
    return {"debates": len(debates), "layer": vectors[0].layer, "lengths": lengths}


def _wrong_replies(trace: Trace) -> int:
    return sum(is_correct(turn.answer, trace.problem) is False for turn in trace.rounds[0])


def agent_vectors(debates: Sequence[Trace], name: str, settings: VectorSettings) -> tuple[list[Vector], str]:
    """Each agent's own first reply minus the others', after the same question and tag, and the base model."""
    import torch

    from ..runtime.transformers_engine import load_model
    from .activations import read_replies
    from .vector_tuning import tune

    model, tokenizer = load_model(local_model(name))
    depth = model.config.get_text_config().num_hidden_layers
    layer = depth // 2 if settings.layer is None else settings.layer
    if layer >= depth:
        raise InputError(f"vectors.layer is {layer}, and the model's layers are 0 to {depth - 1}.")

    def encode(text: str) -> list[int]:
        return tokenizer.encode(text, add_special_tokens=False)

    differences: dict[str, list[torch.Tensor]] = defaultdict(list)
    voices: dict[str, list[tuple[list[int], list[int]]]] = defaultdict(list)
    for debate in debates:
        turns, prompt = debate.rounds[0], encode_chat(tokenizer, [user(defuse(debate.problem.text))])
        tags = [encode(f"{agent_tag(seat, 1)}:") for seat in range(1, len(turns) + 1)]
        replies = [encode(" " + as_text(tokenizer, defuse(turn.text.strip()))) for turn in turns]
        texts = [(prompt + tag, reply) for tag in tags for reply in replies]
        states = read_replies(model, texts, layer, settings.pooling).view(len(turns), len(turns), -1)
        for seat, turn in enumerate(turns):
            own = states[seat, seat]
            differences[turn.agent].append(own - (states[seat].sum(0) - own) / (len(turns) - 1))
            voices[turn.agent].append((prompt, tags[seat] + replies[seat] + encode(f"\n\n{CONSENSUS}")))
    vectors = []
    for agent, each in differences.items():
        tuned = tune(model, layer, torch.stack(each).mean(0), voices[agent], settings.tuning_steps)
        vectors.append(Vector(agent, layer, tuned.numpy()))
    return vectors, getattr(model.config, "moot_base_model", name)
