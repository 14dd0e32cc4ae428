from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from moot.agents.debate.vote import backed_by, leader, tally
from support.debates import SUM

ANSWERS = st.lists(st.sampled_from(["1", "2", "3", None]), max_size=9)


@settings(derandomize=True)
@given(ANSWERS, st.integers(), st.randoms())
def test_seat_order_never_matters(answers, seed, random):
    shuffled = random.sample(answers, len(answers))
    assert leader(tally(answers, SUM), Random(seed)) == leader(tally(shuffled, SUM), Random(seed))


@settings(derandomize=True)
@given(ANSWERS)
def test_a_majority_is_more_than_half_of_all_seats(answers):
    expected = [answer for answer in "123" if answers.count(answer) > len(answers) / 2]
    assert backed_by(answers, SUM, len(answers) // 2 + 1) == next(iter(expected), None)
