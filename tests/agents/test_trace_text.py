from hypothesis import given, settings
from hypothesis import strategies as st

from moot.agents.debate.trace import Trace, Turn
from moot.agents.debate.transcript import TAG, defuse, render, tags, verdict_text
from support.debates import SUM


def trace_of(*texts):
    turns = [
        Turn(1 + i // 2, f"agent_{i % 2 + 1}", "m", t, t[-1], persona="plain") for i, t in enumerate(texts)
    ]
    return Trace(SUM, tuple(turns), "5", True)


def test_each_rung():
    trace, end = trace_of("a 4", "b 5", "c 5", "d 5"), "<|Consensus|>: The answer is 5.\n\n<|endofdebate|>"
    first = "<|Round 1 - Initial Solutions|>\n\n<|Agent 1 Solution|>: a 4\n\n<|Agent 2 Solution|>: b 5\n\n"
    second = "<|Round 2 - Revision|>\n\n<|Agent 1 Revision|>: c 5\n\n<|Agent 2 Revision|>: d 5\n\n"
    assert render(trace) == first + second + end
    assert render(trace, "first_round") == first + end
    assert render(trace, "one_voice") == "<|Agent 2 Solution|>: b 5\n\n" + end
    assert render(trace, "verdict") == end
    assert set(TAG.findall(render(trace))) == set(tags(2, 2))
    assert verdict_text(render(trace)) == "The answer is 5."
    assert verdict_text(first) is None


@settings(derandomize=True)
@given(
    st.lists(st.sampled_from([*tags(1, 2), "<", "|", ">", "<|", "|>", "Consensus", " ", "\n"])).map("".join)
)
def test_no_text_can_add_a_tag(text):
    assert TAG.findall(render(trace_of(text + "5"), "one_voice")) == tags(1, 1)[1:]
    assert defuse(defuse(text)) == defuse(text)


def test_records_round_trip():
    trace = trace_of("a 4", "b 5")
    assert Trace.from_record(trace.to_record()) == trace
