"""A simulated server that keeps its own count of what it bills."""

from collections import Counter
from random import Random

from support.server import completion, error, prompt_of

JUDGEMENT = '{"reason": "", "score": 80}'


def is_judging(body):
    return "Judge the reply" in prompt_of(body)


class Billing:
    """Replies of heavy-tailed length, the first few of them short. A try that fails is billed too."""

    def __init__(self, seed=0, failures=0.0, thinking=0):
        self.random, self.failures, self.thinking = Random(seed), failures, thinking
        self.tokens, self.calls = Counter(), 0

    @property
    def total(self):
        return self.tokens.total()

    def __call__(self, body):
        self.calls += 1
        limit, random = body["max_tokens"], self.random
        length = min(limit, 5 if self.calls <= 3 else int(40 * random.paretovariate(1.1)))
        thought = min(self.thinking, limit - length)
        prompt = len(prompt_of(body)) // 4
        self.tokens.update(prompt=prompt, completion=length + thought)
        if random.random() < self.failures:
            return random.choice([None, error(500, "The worker crashed.")])
        answer = 1 if self.calls <= 3 else random.randrange(3)
        text = JUDGEMENT if is_judging(body) else "word " * (length - 5) + f"The answer is {answer}."
        # As xAI does, it counts thinking in the total alone.
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": length,
            "total_tokens": prompt + length + thought,
        }
        return completion(text, "length" if length == limit else "stop") | {"usage": usage}
