"""Masking the names in a text that would say who wrote it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

MASK = "[name]"
_FAMILIES = (
    "ChatGPT|GPT|Claude|Gemini|Gemma|Bard|Llama|LLaMA|Qwen|Tongyi|Mistral|Mixtral|Phi|DeepSeek|Grok|SmolLM|"
    "Command[- ]R|Falcon|OLMo|Kimi|GLM|Granite|Nemotron|Copilot"
)
_MAKERS = (
    "OpenAI|Anthropic|Google(?: DeepMind)?|DeepMind|Meta(?: AI)?|Alibaba(?: Cloud)?|Microsoft|Mistral AI|"
    "Cohere|xAI|Hugging ?Face|NVIDIA|IBM|Moonshot(?: AI)?|Zhipu(?: AI)?|阿里云|阿里巴巴|通义千问"
)
_VERSION = r"(?:-?\d++(?:\.\d++)*[A-Za-z]?| \d++(?:\.\d++)*\b|-[A-Za-z]+)*"
_START, _END = r"(?<![A-Za-z\d\\])", r"(?![A-Za-z\d])"
_KNOWN = rf"(?:{_MAKERS}|(?:{_FAMILIES}){_VERSION})"
_PROPER = r"[A-Z][\w-]*(?:\.\d[\w-]*)*(?: [A-Z][\w-]*){0,3}"
_AI = r"(?:AI|artificial intelligence|(?:language )?model|assistant|chatbot)"
_MADE = "(?:made|built|created|developed|trained|designed)"
_SENTENCE = re.compile(r"(?:[^.!?。\n]|[.!?](?=\S))+")
_ABOUT_ITSELF = re.compile(
    rf"(?i:\b(?:I(?: am|['’]m)|as) an? (?:[\w,-]+ ){{0,3}}{_AI}\b"
    r"|\bmy (?:name|maker|creator|developer|training)"
    rf"|\bI(?: was|['’]ve been| have been) {_MADE}\b|我是)"
    rf"|(?:\bI(?: am|['’]m|,)|\bThis is|^\s*(?:Speaking a|A)s) {_KNOWN}{_END}"
    rf"|^\s*(?:(?:[–—~]|--) ?{_KNOWN}\s*$|{_KNOWN} here\b)"
)
_NAMED_IN_PASSING = re.compile(
    rf"{_START}(?:{_KNOWN}){_END}"
    rf"|(?P<lead>(?:\b{_MADE} by|[Mm]y name is|I am|I['’]m) ){_PROPER}"
)
_ORDINARY = {"plain", "custom", "judge", "model", "function"}
"""Moot's own names that are everyday words, and tell a reader nothing in a text."""


@dataclass(frozen=True)
class Redactor:
    panel: re.Pattern[str]

    def __call__(self, text: str, question: str = "", answer: str | None = None) -> str:
        """Names that the question uses, or that are the answer, stay unless the text claims them."""
        topic, answer = question.casefold(), (answer or "").casefold()

        def unless_topical(name: re.Match[str]) -> str:
            folded = name[0].casefold()
            topical = folded == answer or re.search(f"{_START}{re.escape(folded)}{_END}", topic)
            return name[0] if topical else MASK

        def masked(sentence: re.Match[str]) -> str:
            if not _ABOUT_ITSELF.search(sentence[0]):
                return self.panel.sub(unless_topical, sentence[0])
            rest = self.panel.sub(MASK, sentence[0])
            return _NAMED_IN_PASSING.sub(lambda name: (name["lead"] or "") + MASK, rest)

        return _SENTENCE.sub(masked, text)


def redactor(models: Iterable[str], personas: Iterable[str]) -> Redactor:
    """Masks seats and these names anywhere, and any known model or maker in a self-description."""
    return _redactor(frozenset(models), frozenset(personas))


@lru_cache(maxsize=32)
def _redactor(models: frozenset[str], personas: frozenset[str]) -> Redactor:
    names = {*personas, *models, *(model.rstrip("/").rpartition("/")[2] for model in models)} - _ORDINARY
    exact = [
        "[ _-]?".join(map(re.escape, re.split("[ _-]", name)))
        for name in sorted(names, key=lambda name: (-len(name), name))
        if len(name) > 2
    ]
    # A family counts only with its capital, or `phi` the angle would go with Phi the model.
    families = [
        family + _VERSION
        for family in _FAMILIES.split("|")
        if any(re.search(f"(?<![a-z]){family}(?![a-z])", model, re.IGNORECASE) for model in models)
    ]
    anywhere = "|".join([*exact, r"agent[ _]?\d+"])
    return Redactor(re.compile(f"{_START}(?:{'|'.join([f'(?i:{anywhere})', *families])}){_END}"))
