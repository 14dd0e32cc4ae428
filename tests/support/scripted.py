"""A real tiny model that is made to want a given reply, to test what an engine does with one."""

import torch

from moot.runtime.engines.transformers.engine import TransformersEngine


def scripted_engine(path, reply):
    """At each place after the prompt, the reply's token is the likeliest. Then comes the end token."""
    engine = TransformersEngine.load(path)
    script = [*engine.tokenizer.encode(reply, add_special_tokens=False), engine.tokenizer.eos_token_id]
    choose, starts = engine._choose, []

    def follow(sequence, logits):
        starts.append(sequence.prompt_tokens)
        place = min(len(sequence.tokens) - starts[0], len(script) - 1)
        return choose(sequence, logits + 100 * (torch.arange(len(logits)) == script[place]))

    engine._choose = follow
    return engine
