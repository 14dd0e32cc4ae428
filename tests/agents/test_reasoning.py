import random
import time

import pytest

from moot.agents.reasoning import THOUGHTS, ReasoningSplitter, open_thought, split_reasoning

HARMONY = "<|channel|>analysis<|message|>61?<|end|><|start|>assistant<|channel|>final<|message|>71"
SPLIT = [
    ("<think>\n61?\n</think>\n\n71", "61?", "71"),
    ("\n<Thinking>61?</Thinking> 71", "61?", "71"),
    ("<thought>61?</thought>71", "61?", "71"),
    ("[THINK]61?[/THINK]71", "61?", "71"),
    (HARMONY, "61?", "71"),
    (HARMONY + "<|return|>", "61?", "71"),
    ("<|channel|>final<|message|>71", "", "71"),
    ("<|channel>thought\n61?\n<channel|>71", "61?", "71"),
    ("<|content_thinking|>61?<|end_message|><|message_model|><|content_text|>71<|end_message|>", "61?", "71"),
    (" to=self<|message|>61?<|eom|><|start|>assistant to=user<|message|>71", "61?", "71"),
    ("<|START_THINKING|>61?<|END_THINKING|><|START_RESPONSE|>71<|END_RESPONSE|>", "61?", "71"),
    ("<think>61?</think>It is <|begin_of_box|>71<|end_of_box|>.", "61?", "It is 71."),
    ("<think>\n\n</think>\n\n71", "", "71"),
    ("<think>61?</think>\n<think>No.</think>71", "61?\n\nNo.", "71"),
    ("It is 71.\n<think>Or 61?</think>", "Or 61?", "It is 71.\n"),
    ("It is 71. <think>Or 61", "Or 61", "It is 71. "),
    ("<think>The answer is 61", "The answer is 61", ""),
    ("<think>61</thi", "61</thi", ""),
    ("<think>Indent it.</think>\n\n    return 71", "Indent it.", "    return 71"),
    (
        "<think>They ask about `</think>`.</think>It ends a thought.",
        "They ask about `</think>`.",
        "It ends a thought.",
    ),
    ("<think>Easy.</think>Split at </think>, then strip.", "Easy.", "Split at </think>, then strip."),
]
OPENED_IN_THE_PROMPT = [
    ("61?\n</think>\n\n71", "61?", "71"),
    ("So the answer is 61.</think>71", "So the answer is 61.", "71"),
    ("```\nprint(61)\n```\nNo. </think> The answer is 71", "```\nprint(61)\n```\nNo.", "The answer is 71"),
    ("```\nprint(61\n</think>\n\n```\nprint(71)\n```", "```\nprint(61", "```\nprint(71)\n```"),
    ("</think>71", "", "71"),
    ("61?[/THINK]71", "61?", "71"),
    ("analysis61?assistantfinal71", "61?", "71"),
]
WHOLE = [
    "",
    "  71\n",
    "a < b and [1] <th",
    "Use `<think>` and `</think>`.",
    "Cut at `</think>`.",
    'answer = reply.split("</think>")[-1]',
    "```python\nTHOUGHT = re.compile(r'<think>.*</think>')\n```",
    "```\n<think>\nAn example.\n</think>\n```\nThat is the format.",
    "```\nThe end.\n</think>\n```",
    "Wrap it in <think>your reasoning</think> and go on.",
    "The <think> tag opens it.",
    "It ends with </think>, and the answer follows.",
    "There are two. <think> is the first.",
    "<review>\n<reasoning>Sound.</reasoning>\n</review>",
    '{"reason": "It wrote <think>61</think>.", "score": 1}',
    "GLM writes `<|begin_of_box|>` first.",
    "analysis of the assistantfinal token",
]


def streamed(text, cuts, opened=None):
    splitter = ReasoningSplitter(opened)
    parts = [splitter.feed(text[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    return tuple(map("".join, zip(*parts, splitter.feed("", last=True), strict=True)))


@pytest.mark.parametrize(("reply", "reasoning", "text"), SPLIT + OPENED_IN_THE_PROMPT)
def test_reasoning_is_split_from_the_answer(reply, reasoning, text):
    assert split_reasoning(reply) == (reasoning, text)


def test_every_listed_thought_is_found():
    for opens, closes, header in THOUGHTS:
        assert split_reasoning(f"{opens}61?{closes}{header}71") == ("61?", "71")
        assert split_reasoning(f"{opens}61?") == ("61?", "")


@pytest.mark.parametrize("reply", WHOLE)
def test_an_answer_that_only_mentions_a_marker_stays_whole(reply):
    assert split_reasoning(reply) == streamed(reply, range(len(reply))) == ("", reply)


def test_a_thought_that_the_prompt_opened_needs_no_marker_in_the_reply():
    opened = open_thought("<|im_start|>assistant\n<think>\n")
    assert streamed("The answer is 61", [3], opened) == ("The answer is 61", "")
    assert open_thought("<|im_start|>assistant\n<think>\n\n</think>\n\n") is None


def test_a_stream_gives_the_same_wherever_it_is_cut():
    rng = random.Random(0)
    pieces = [
        *(marker for thought in THOUGHTS[:5] for marker in thought[:2]),
        *"\n\n  `'.<[a",
        "```",
        "So",
        HARMONY,
    ]
    made = ["".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(2000)]
    for reply in made + [reply for reply, _, _ in SPLIT]:
        opened = rng.choice([None, THOUGHTS[0]])
        cuts = sorted(rng.choices(range(len(reply) + 1), k=rng.choice([1, 4, 100])))
        assert streamed(reply, cuts, opened) == ReasoningSplitter(opened).feed(reply, last=True), reply


def test_plain_words_are_not_held_back():
    splitter = ReasoningSplitter()
    assert [splitter.feed(piece).text for piece in ("It", " is", "\n", "71")] == ["It", " is", "\n", "71"]


@pytest.mark.parametrize("unit", ["<think>", "<think></think>", "`</think>` ", "\n", "a <think> b\n"])
def test_time_is_linear(unit):
    def seconds(count):
        start = time.process_time()
        split_reasoning("<think>a</think>" + unit * count)
        return time.process_time() - start

    assert seconds(20_000) < 30 * seconds(2_000) + 0.05
