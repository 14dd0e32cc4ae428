from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.agents.debate.transcript import TAG, tags
from moot.cluster.serve.text import Untagged


def shown(*pieces):
    text = Untagged()
    return "".join(map(text.feed, pieces)) + text.finish()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (
            "<|Agent 2 Solution|>: 6 * 11\n\n<|Consensus|>: The answer is 66.\n\n<|endofdebate|>",
            "6 * 11\n\nThe answer is 66.",
        ),
        (
            "<|Round 1 - Initial Solutions|>\n\n<|Agent 1 Solution|>: a\n\n<|Round 2 - Revision|>\n\n"
            "<|Agent 1 Revision|>: b",
            "a\n\nb",
        ),
        ("<|Consensus|>", ""),
        (" if a < b: f <| x <|other|>\n", " if a < b: f <| x <|other|>\n"),
        ("cut at <|Agent", "cut at <|Agent"),
    ],
)
def test_tags_go_and_everything_else_stays(written, expected):
    assert shown(written) == shown(*written) == expected


def test_plain_text_is_not_held_back():
    assert Untagged().feed("<|Consensus|>: The answer") == "The answer"


@given(st.lists(st.sampled_from([*tags(2, 2), ":", " ", "\n", "x", "<", "|", "<|"])), st.data())
def test_where_the_stream_is_cut_changes_nothing(parts, data):
    text = "".join(parts)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    streamed = shown(*(text[start:end] for start, end in pairwise([0, *cuts, len(text)])))
    assert streamed == shown(text)
    assert not TAG.search(streamed)
