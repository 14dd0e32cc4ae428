from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.agents.debate.transcript import TAG, tags
from moot.cluster.serve.text import TagSplitter


def split(pieces, inline=False, cut_short=False):
    """The working and the answer, which are also what was streamed."""
    answer, working = [], []
    text = TagSplitter(inline, answer.append, working.append)
    for piece in pieces:
        text.feed(piece)
    text.finish(cut_short)
    assert ("".join(working), "".join(answer)) == (str(text.working), str(text.answer))
    return str(text.working), str(text.answer)


@pytest.mark.parametrize(
    ("written", "working", "answer"),
    [
        (
            "<|Agent 2 Solution|>: 6 * 11\n\n<|Consensus|>: It is 66.\n\n<|endofdebate|>",
            "6 * 11",
            "It is 66.",
        ),
        ("<|Consensus|>: The answer is 66.\n\n", "", "The answer is 66."),
        ("<|Agent 1 Solution|>\n\n<|Consensus|>: Dear Ada,\n\n  thanks.\n\n", "", "Dear Ada,\n\n  thanks."),
        ("no opening tag\n\n<|Consensus|>: 66", "no opening tag", "66"),
        (
            "<|Round 1 - Initial Solutions|>\n\n<|Agent 1 Solution|>: a\n\n<|Agent 2 Solution|>: b",
            "a\n\nb",
            "b",
        ),
        ("<|Consensus|>: 66\n\n<|Agent 1 Revision|>: or\n\n<|Consensus|>: 67", "or\n\n67", "66"),
        ("<|Consensus|>", "", ""),
        (" if a < b: f <| x <|other|>", "", " if a < b: f <| x <|other|>"),
    ],
)
def test_the_answer_is_what_follows_the_consensus_or_else_the_last_voice(written, working, answer):
    assert split([written]) == split(written) == (working, answer)


@pytest.mark.parametrize(
    ("written", "working", "answer"),
    [
        ("<|Agent 1 Solution|>: It may be 65", "It may be 65", ""),
        ("<|Agent 1 Solution|>: a\n\n<|Consensus|>: The ", "a", "The "),
        ("cut at <|Agent", "", "cut at <|Agent"),
    ],
)
def test_working_that_is_cut_short_is_no_answer(written, working, answer):
    assert split(written, cut_short=True) == (working, answer)


def test_inline_each_run_of_tags_is_a_blank_line():
    assert split("<|Agent 1 Solution|>: a\n\n<|Consensus|>: b\n\n", inline=True) == ("", "a\n\nb")


def test_text_after_a_tag_is_not_held_back():
    text = TagSplitter(False)
    text.feed("<|Agent 1 Solution|>: Well")
    assert str(text.working) == "Well"
    text.feed("<|Consensus|>: The answer")
    assert str(text.answer) == "The answer"


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*tags(2, 2), ":", " ", "\n", "x", "<", "|", "<|"])),
    st.booleans(),
    st.booleans(),
    st.data(),
)
def test_where_the_stream_is_cut_changes_nothing(parts, inline, cut_short, data):
    text = "".join(parts)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    streamed = split((text[start:end] for start, end in pairwise([0, *cuts, len(text)])), inline, cut_short)
    assert streamed == split([text], inline, cut_short)
    assert not any(map(TAG.search, streamed))
