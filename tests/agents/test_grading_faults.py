"""Replies that must not earn a reward, and replies that must not lose one."""

from string import ascii_lowercase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.agents.debate.vote import tally
from moot.agents.grading import is_correct, read_answer, same_answer, symbolic
from moot.agents.grading.notation import numeric_kind
from moot.agents.problem import Problem
from moot.agents.tasks.kinds import infer_kind

MATH, OPEN = Problem("p", "?", kind="math"), Problem("p", "?", kind="open")


def right(kind, gold, reply, options=()):
    asked = Problem("p", "?", gold, kind, options)
    return is_correct(read_answer(reply, asked), asked)


REMARKS = [
    "My answer remains unchanged.",
    "So my final answer is still the same as before.",
    "After reading all 3 replies, my answer stays the same.",
    "My answer is consistent with Agent 2's.",
    "Our answer is **correct**.",
    "I checked it twice and the answer is right.",
    "Thus the answer is indeed valid!",
    "**Final Answer:** unchanged",
    "Final answer: unchanged after 2 rounds.",
    "This answer is in its simplest form.",
    "The answer is confirmed by both methods.",
    "The final answer is as stated above.",
    "My answer is not going to change.",
    "The answer is not affected by their objection.",
    "That answer is based on the given data.",
    "My answer still remains unaltered.",
    "Final answer: no change.",
    "Answer: same as Agent 1.",
    "The answer is (still) correct.",
    "My answer is backed by the working.",
    "The answer is well-supported.",
    "I hope this answer is helpful.",
    "Please put the answer in \\boxed{}.",
]


@pytest.mark.parametrize("remark", REMARKS)
def test_a_remark_is_not_a_new_answer(remark):
    golds = {"number": "44", "math": "\\frac{\\pi}{6}", "text": "Lima", "choice": "B", "estimate": "44"}
    for kind, gold in golds.items():
        for frame in ("Hence $\\boxed{{{}}}$.\n\n{}", "The answer is {}. {}"):
            assert right(kind, gold, frame.format(gold, remark)), (kind, frame)


@pytest.mark.parametrize("kind", ["number", "math", "text", "choice"])
@pytest.mark.parametrize("remark", REMARKS[:2] + REMARKS[4:5])
def test_a_remark_alone_is_no_answer(kind, remark):
    assert read_answer(remark, Problem("p", "?", kind=kind)) is None


@pytest.mark.parametrize(
    ("kind", "gold", "reply"),
    [
        ("math", "44", "\\boxed{43}\nMy answer remains unchanged: 44."),
        ("number", "44", "My answer remains unchanged at 44, for 2 reasons."),
        ("number", "44", "The answer is not 43 but 44."),
        ("math", "\\frac{\\pi}{6}", "It is $\\frac{\\pi}{6}$. My answer is the same as Agent 2's."),
        ("math", "44", "\\boxed{44}, and the answer is positive."),
        ("math", "\\text{even}", "We have $f(-x)=f(x)$, so the answer is even."),
        ("math", "\\text{odd}", "The answer is even. No, the answer is odd."),
        ("text", "Cusco", "The answer is Lima. On reflection my answer is Cusco."),
        ("text", "Lima", "My answer remains Lima."),
        ("text", "Lima", "The answer is Lima. The answer is not Cusco."),
        ("text", "right", "The answer is right."),
        ("text", "right", "The answer is left. No: the answer is right."),
        ("text", "right triangle", "The answer is a square. No: the answer is right triangle."),
        ("text", "valid", "The answer is invalid. Wait, the answer is valid."),
        ("text", "valid", "My answer is valid."),
        ("text", "not plausible", "The answer is plausible. Wait, the answer is not plausible."),
        ("text", "unchanged", "The answer is unchanged."),
        ("text", "Best in Show", "The answer is Best in Show."),
        ("text", "Final Fantasy", "The answer is Doom. No, the answer is Final Fantasy."),
    ],
)
def test_an_answer_that_looks_like_a_remark_counts(kind, gold, reply):
    assert right(kind, gold, reply)


@pytest.mark.parametrize(
    "reply",
    [
        "\\boxed{7}, \\boxed{8}, \\boxed{9}",
        "\\boxed{9}\\boxed{8}\\boxed{9}",
        "$\\boxed{7}$ $\\boxed{9}$",
        "\\[\\boxed{7}\\]\n\\[\\boxed{9}\\]",
        "- \\boxed{7}\n- \\boxed{9}",
        "1. \\boxed{7}\n2. \\boxed{9}",
        "\\boxed{7}; \\fbox{9}",
        "\\boxed{7}. \\boxed{9}.",
        "\\boxed{7} \\quad \\text{or} \\quad \\boxed{9}",
        "$x_1 = \\boxed{7}$ and $x_2 = \\boxed{9}$",
        "The answer is \\boxed{7} apples or \\boxed{9} apples.",
        "The answer is \\boxed{7} or the answer is \\boxed{9}.",
        "\\boxed{7} (or maybe \\boxed{9})",
        "It is \\boxed{7}. It could also be \\boxed{9}.",
        "\\boxed{\\frac{14}{2}}, \\boxed{9}",
        "\\boxed{7}" + ", \\boxed{9}" * 50,
        "\\boxed{9, 8, 7}",
        "\\boxed{7, 8, 9}",
        "\\boxed{9 \\text{ or } 8}",
        "\\boxed{(9, 3)}",
        "The answer is 9, 8, or 7.",
        "\\boxed{9x}",
        "\\boxed{9 - 5i}",
        "\\boxed{x + 9}",
        "\\boxed{9!}",
        "\\boxed{9 \\ln 2}",
        "\\boxed{\\frac{\\pi}{9}}",
        "\\boxed{\\frac{9}{x}}",
        "\\boxed{9 + \\sqrt{2}}",
        "\\boxed{9\\mathrm{i}}",
        "\\boxed{x > 9}",
        "The answer is $9$, $8$.",
        "The answer is 9n.",
        "The answer is $x = 9$ or 8.",
    ],
)
@pytest.mark.parametrize("kind", ["number", "math"])
def test_a_hedge_or_a_formula_that_holds_the_gold_is_wrong(kind, reply):
    assert not right(kind, "9", reply)


@pytest.mark.parametrize(
    "reply",
    [
        "\\boxed{9}, \\boxed{9.0}",
        "\\boxed{\\frac{18}{2}} or \\boxed{9}",
        "\\boxed{4} + \\boxed{5} = \\boxed{9}",
        "She has \\boxed{3} bags, so the total is \\boxed{9}.",
        "I got \\boxed{7}, or rather \\boxed{9}.",
        "\\boxed{7}? No, \\boxed{9}.",
        "Agent 1 has \\boxed{7}, and I get \\boxed{9}.",
        "\\boxed{\\boxed{9}}",
        "\\boxed{9 \\text{ cm}^2}",
        "\\boxed{9\\,\\mathrm{m/s}}",
        "\\boxed{9 m}",
        "\\boxed{9cm}",
        "\\boxed{9 \\text{ dollars}}",
        "\\boxed{9^\\circ}",
        "\\boxed{x = 9}",
        "The answer is 9 square units.",
        "The answer is 9, 2 more than before.",
        "The answer is $9.",
        "She had $5 and $4, so she has $9.",
        "So $4 + 5 = 9$.",
        "The value of $n$ is $9$.",
        "There are 9 values of $n$.",
        "Final Answer: The smallest $k$ is 9.",
        "Final Answer: $k$ is 9.",
        "Final answer: 9, attained at $x=3$.",
        "The answer is 9 when $x=2$.",
        "The answer is 3.\nFinal Answer: Based on the above, 9 eggs.",
        "Final Answer: The final answer is $9$. I hope it is correct.",
    ],
)
@pytest.mark.parametrize("kind", ["number", "math"])
def test_one_answer_is_right_as_a_number_and_as_a_formula(kind, reply):
    assert right(kind, "9", reply)


def test_boxed_letters_and_words_side_by_side_are_not_the_last_one():
    assert not right("choice", "C", "\\boxed{A}, \\boxed{B}, \\boxed{C}")
    assert not right("text", "Lima", "\\boxed{Cusco} or \\boxed{Lima}")
    assert not right("estimate", "900", "\\boxed{9}, \\boxed{900}")


@pytest.mark.parametrize("letter", ascii_lowercase)
def test_no_variable_is_dropped_as_a_unit(letter):
    for short, full in [("\\pi r^2", f"\\pi r^2 {letter}"), ("3", f"3{letter}")]:
        assert not right("math", full, f"\\boxed{{{short}}}")
        assert not right("math", short, f"\\boxed{{{full}}}")


@pytest.mark.parametrize(
    ("gold", "reply", "expected"),
    [
        ("-3, 4", "The roots are $\\boxed{4}$ and $\\boxed{-3}$.", True),
        ("-3, 4", "So $x = \\boxed{-3}$ or $x = \\boxed{4}$.", True),
        ("-3, 4", "The roots are $-3$ and $4$.", True),
        ("-3, 4", "So $x = -3$ or $x = 4$.", True),
        ("-3, 4", "\\boxed{4}", False),
        ("1234", "\\boxed{1}, \\boxed{234}", False),
        ("2\\sqrt{5}", "It comes to\n\\[\n2\\sqrt{5}\n\\]", True),
        ("2\\sqrt{5}", "So\n\\[\nd = \\sqrt{4 + 16} = 2\\sqrt{5}.\n\\]\nHope that helps!", True),
        ("2\\sqrt{5}", "The answer is\n\\[\n2\\sqrt{5}\n\\]", True),
        ("2\\sqrt{5}", "The answer is 2\\sqrt{5} cm.", True),
        ("2\\sqrt{5}", "The answer is \\(2\\sqrt{5}\\) units.", True),
        ("6", "It equals\n$$\n\\frac{\\pi}{6}\n$$", False),
        ("6", "It equals \\frac{\\pi}{6}.", False),
        ("2x-y+5=0", "Hence the line is $y = 2x + 5$.", True),
        ("2x-y+5=0", "Hence the line is $2x+y+5=0$.", False),
        ("47,\\! 210", "\\boxed{47210}", True),
        ("\\$42", "The answer is $\\$42$.", True),
        ("(2,7]", "\\boxed{2 < x \\leq 7}", True),
        ("(2,7]", "\\boxed{2 < x < 7}", False),
        ("\\frac{1}{2}n + \\frac{5}{2}m", "\\boxed{\\frac{n+5m}{2}}", True),
        ("\\frac{1}{3} bh", "\\boxed{\\frac{1}{3}}", False),
        ("2 rs", "\\boxed{2}", False),
        ("\\frac{1}{2} gt^2", "\\boxed{\\frac{1}{2}}", False),
        ("5 \\text{ cm}", "\\boxed{5}", True),
        ("2000000", "\\boxed{2 \\text{ million}}", True),
        ("2", "\\boxed{2 \\text{ million}}", False),
        ("\\text{Evelyn}", "The answer is Evelyn.", True),
        ("2^{2^{20}}", "\\boxed{2^{1048576}}", True),
        ("9^{9^{9^9}} + 1", "\\boxed{1 + 9^{9^{9^9}}}", True),
        ("9^{9^{9^9}}", "\\boxed{9^{9^{9^8}}}", False),
        ("12", "So the maximum is 12 when $x=3$.", True),
        ("\\frac{3}{4}", "Thus we get $\\frac{3}{4}$ for $n \\ge 2$.", True),
        ("44", "\\boxed{44}. The answer is in degrees.", True),
        ("2^{-100}", "\\boxed{2^{-99}}", False),
        ("2^{-100}", "\\boxed{\\frac{1}{4^{50}}}", True),
        ("1", "\\boxed{(-1)^{10^{6}}}", True),
    ],
)
def test_formulas(gold, reply, expected):
    assert right("math", gold, reply) is expected


@pytest.mark.parametrize(
    ("gold", "reply", "expected"),
    [
        ("no", "The answer is most likely No.", True),
        ("yes", "So the answer (yes or no) is yes, it still shows heads.", True),
        ("yes", "The answer is yes (she lies).", True),
        ("billing", "They were charged twice, which is not fair at all.\n**Category:** Billing", True),
        ("technical_issue", "The answer is technical issue.", True),
        ("Star Wars: A New Hope", "Star Wars: A New Hope", True),
        ("Type: O", "The answer is Type: O", True),
        ("SELECT a FROM t", "The answer is:\n```sql\nSELECT a\nFROM t\n```", True),
        ("SELECT a FROM t", "```sql\nSELECT a FROM t\n```", True),
        ("SELECT a FROM t", "The answer is:\n```sql\nSELECT a FROM t\nLIMIT 1\n```", False),
        ('{"a": 1, "b": [2]}', 'Answer: {\n  "b": [2],\n  "a": 1\n}\nDone.', True),
        ('{"a": 1, "b": 2}', '{"b": 2, "a": 1}', True),
        ('{"a": 1, "b": 2}', 'The answer is {"b": 1, "a": 2}', False),
        ("Mercury (planet)", "The answer is Mercury (element).", False),
        ("Mercury (planet)", "The answer is Mercury.", True),
        ("Mercury", "The answer is Mercury (the nearest).", True),
        ("n + 2", "The answer is n - 2.", False),
    ],
)
def test_texts(gold, reply, expected):
    assert right("text", gold, reply) is expected


@pytest.mark.parametrize(
    ("ending", "answer"),
    [
        ("Therefore, the only gas is (B) neon.", "B"),
        ("So it must be **B. Neon**", "B"),
        ("The only gas is (B) salt.", None),
        ("The only gas is not (B) neon.", None),
        ("Either it is (A) iron or it is (B) neon.", None),
    ],
)
def test_a_last_sentence_may_give_a_letter_with_its_own_text(ending, answer):
    asked = Problem("p", "?", kind="choice", options=("iron", "neon", "salt"))
    assert read_answer(f"Two are solid at 20 C. {ending}", asked) == answer


@pytest.mark.parametrize(
    ("gold", "same", "other"),
    [
        ("025", "25", "250"),
        ("25\\%", "25", "26\\%"),
        ("25\\%", "\\frac{1}{4}", "2.5"),
        ("$20$", "20.0", "2"),
        ("\\$8", "8", "80"),
        ("2,\\!750", "2750", "750"),
        ("10{,}000", "10000", "10"),
        ("6 - 5i", "-5i + 6", "6"),
        ("3i", "3 i", "3"),
        ("n+3m", "3m + n", "n+3"),
        ("2x-y+5=0", "y = 2x+5", "0"),
        ("-3, 4", "4, -3", "4"),
        ("(2,7]", "2 < x \\le 7", "[2,7]"),
        ("(1, -2)", "\\left(1,-2\\right)", "(-2,1)"),
        ("90°", "90", "9"),
        ("x/2", "\\frac{x}{2}", "x"),
        ("5!", "120", "5"),
    ],
)
def test_a_gold_answer_grades_the_same_with_no_kind(gold, same, other):
    for kind in (infer_kind("?", gold), "math"):
        assert right(kind, gold, f"\\boxed{{{same}}}")
        assert not right(kind, gold, f"\\boxed{{{other}}}")


@pytest.mark.parametrize(
    "gold",
    [
        *(
            "Paris",
            "B",
            "(B)",
            "a",
            "C++",
            "A+",
            "2024-01-05",
            "1.2.3",
            "555-0134",
            "3:30 pm",
            "I-95",
            "U2",
            "3D",
        ),
        *("C:\\Users\\me", "] ) >", "x-ray", "N/A", "1990s", "B-52", "5 km", "1st", "May 5, 2020", "12,5"),
    ],
)
def test_other_gold_answers_are_neither_numbers_nor_formulas(gold):
    assert numeric_kind(gold) is None


@pytest.mark.parametrize(
    "reply",
    [
        "<|channel|>analysis<|message|>The answer is 29.<|end|><|channel|>final<|message|>31",
        "[THINK]The answer is 29.[/THINK]31",
        "<thought>\\boxed{29}</thought>31",
        "The answer is 29.\n</think>\n\n31",
        "<|begin_of_box|>31<|end_of_box|>",
    ],
)
@pytest.mark.parametrize("kind", ["number", "math", "text", "estimate", "open"])
def test_reasoning_is_never_graded(kind, reply):
    assert read_answer(reply, Problem("p", "?", kind=kind)) == "31"


@pytest.mark.parametrize(
    "spellings",
    [
        ["\\frac{n+5m}{2}", "\\frac{1}{2}n + \\frac{5}{2}m"],
        ["25\\%", "\\frac{1}{4}"],
        ["25\\%", "25"],
        ["x = 5", "5"],
        ["y = 2x + 5", "2x - y + 5 = 0"],
        ["(2,7]", "2 < x \\le 7"],
        ["x \\ge 1", "[1, \\infty)", "1 \\le x"],
        ["\\{1, \\sqrt{4}\\}", "2, 1"],
        ["(1, \\frac{1}{2}, 3)", "(1, 0.5, 3)"],
        ["\\begin{pmatrix} 1/2 \\\\ 2 \\end{pmatrix}", "\\begin{pmatrix} 0.5 \\\\ 2 \\end{pmatrix}"],
        ["6 - 5i", "-5i + 6"],
        ["\\sin^2 x", "1 - \\cos^2 x"],
        ["\\sqrt{2}", "1.414214"],
        ["\\text{Evelyn}", "evelyn"],
        ["9^{9^{9^9}} + 1", "1 + 9^{9^{9^9}}"],
    ],
)
def test_equal_formulas_vote_together(spellings):
    assert sorted(tally([*spellings, "7x"], MATH).values()) == [1, len(spellings)]


@pytest.fixture
def asked_of_algebra(monkeypatch):
    results, ask = [], symbolic._ask
    monkeypatch.setattr(symbolic, "_ask", lambda *request: results.append(ask(*request)) or results[-1])
    return results


@pytest.mark.parametrize(
    "form",
    [
        "9^{{9^{{9^{{{}}}}}}}",
        "9^{{9^{{9^9}}}} + {}",
        "x = {}^{{9^{{9^9}}}}",
        "9^{{9^3}} + {}",
        "e^{{e^{{e^{{{}}}}}}}",
        "({}^9)!",
        "\\sqrt{{{}}} x",
        "{}x + y = 1",
    ],
)
def test_a_vote_evaluates_each_formula_once_and_no_tower_runs_out_of_time(form, asked_of_algebra):
    assert len(tally([form.format(n) for n in range(10, 40)], MATH)) == 30
    assert len(asked_of_algebra) < 2 * 30
    assert None not in asked_of_algebra


@pytest.mark.parametrize(
    "reply",
    [
        "The answer is that it depends.",
        "```python\ndef f():\n    return 1\n```",
        "    x = 1\n    return x",
        "Write `<think>` or <|Consensus|>: as text.",
    ],
)
def test_an_open_answer_is_the_whole_reply(reply):
    assert read_answer(f"\n{reply} \n", OPEN) == reply


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ("n + 2", "n+2", True),
        ("Yes.  It is.", "Yes. It is.", True),
        ("def f(a,b):  \r\n\r\n    return a", "def f(a, b):\n    return a", True),
        ("n + 2", "n - 2", False),
        ("-1", "1", False),
        ("if a:\n    b\n    c", "if a:\n    b\nc", False),
        ("a\nb", "a b", False),
        ("print('a  b')", "print('a b')", False),
        ('", ".join(x)', '",".join(x)', False),
        ("rm -r / tmp", "rm -r /tmp", False),
        ("now here", "nowhere", False),
        ("Yes", "yes", False),
    ],
)
def test_open_answers_vote_together_only_across_trivial_spacing(a, b, same):
    assert same_answer(a, b, OPEN) is same_answer(b, a, OPEN) is same


@settings(derandomize=True, database=None)
@given(st.text("ab1 \t\n+-=,'\"", max_size=12), st.text("ab1 \t\n+-=,'\"", max_size=12))
def test_open_answers_that_vote_together_differ_in_nothing_but_space(a, b):
    assert same_answer(a, f"{a} \n", OPEN)
    assert not same_answer(a, b, OPEN) or "".join(a.split()) == "".join(b.split())
