import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.agents.grading import gold_answer, is_correct, read_answer
from moot.agents.problem import Problem

TICKETS = ("Billing", "technical_issue", "shipping", "other")
MOODS = ("positive", "negative", "neutral", "very positive")
SPAM = ("spam", "not spam")
CARDS = ("card", "card_arrival", "card_not_working", "lost_or_stolen_card", "card_payment_fee_charged")
STARS = ("1", "2", "3", "4", "5", "10")
SIGNS = ("-1", "0", "1")
LANGUAGES = ("C", "C++", "C#", "Go", "R", ".NET")
VERDICTS = ("correct", "incorrect", "unchanged")
YES_NO = ("yes", "no")

CASES = {
    TICKETS: [
        ("billing", "Billing"),
        ("'BILLING'.", "Billing"),
        ("**Technical Issue**", "technical_issue"),
        ("technical\\_issue", "technical_issue"),
        ("```\nshipping\n```", "shipping"),
        ('The answer is "technical-issue".', "technical_issue"),
        ("The answer is “Billing”, since they were charged twice for shipping.", "Billing"),
        ("The answer is billing because the shipping was fine.", "Billing"),
        ("The answer is billing, not shipping.", "Billing"),
        ("The answer is not shipping but billing.", "Billing"),
        ("The answer is billing; shipping is unrelated.", "Billing"),
        ("The answer is most likely the billing category.", "Billing"),
        ("The answer is billing (a double charge).", "Billing"),
        ("The answer is billing. The answer is not shipping.", "Billing"),
        ("The answer is billing. Agent 2's answer is shipping.", "Billing"),
        ("The answer is billing.\nMy answer remains unchanged.", "Billing"),
        ("The answer is shipping. Wait, the answer is billing.", "Billing"),
        ("The answer is obvious. It is billing.", "Billing"),
        ("Answer: this is a billing dispute.", "Billing"),
        ("Final answer:\n- billing", "Billing"),
        ("\\boxed{\\text{technical\\_issue}}", "technical_issue"),
        ("\\boxed{technical_issue}", "technical_issue"),
        ("Category: billing", "Billing"),
        ("They ask about shipping costs.\n\n**Category:**\nBilling", "Billing"),
        ("Label: billing\nReason: it is not about shipping.", "Billing"),
        ('{"label": "billing", "reason": "no other fits"}', "Billing"),
        ('{"answer": "billing", "runner_up": "shipping"}', "Billing"),
        ("<label>shipping</label>", "shipping"),
        ("I would classify this ticket as a technical issue.", "technical_issue"),
        ("The correct label for this ticket is billing.", "Billing"),
        ("This falls under shipping, since the parcel is late.", "shipping"),
        ("This is a billing issue rather than a technical issue.", "Billing"),
        ("This isn't about shipping. It's about billing.", "Billing"),
        ("Billing. The shipping was on time.", "Billing"),
        ("They were charged twice.\n\nBilling", "Billing"),
        ("Agent 2 says it is shipping, but I think it is billing.", "Billing"),
        ("I agree with Agent 1 that the label is billing.", "Billing"),
        ("Of these, billing fits best.", "Billing"),
        ("<think>The answer is shipping.</think>billing", "Billing"),
        ("The answer is refunds.", None),
        ("It is about billing. The answer is refunds.", None),
        ("The answer is billing_dispute.", None),
        ("The answer is billing or shipping.", None),
        ("The answer is billing, shipping.", None),
        ("The answer is billing and technical issue.", None),
        ("The answer is billing/shipping", None),
        ("The answer is billing or refunds.", None),
        ("The answer is billing (or maybe shipping).", None),
        ("The answer is either shipping or billing.", None),
        ("\\boxed{billing}, \\boxed{shipping}", None),
        ("The answer is not billing.", None),
        ("This is not a billing issue.", None),
        ("I don't think it is billing.", None),
        ("It is neither billing nor shipping.", None),
        ("The customer mentions shipping.", None),
        ("There is a billing address in the mail.", None),
        ("On the other hand, I need to see more.", None),
        ("Is it billing?", None),
        ("If it is billing, ask for the invoice.", None),
        ("Agent 2 says it is shipping.", None),
        ("Labels: Billing, technical_issue, shipping, other", None),
        ("- Billing: charges\n- shipping: parcels\n- other", None),
        ("It looks like billing. I cannot tell, though.", None),
        ("", None),
    ],
    MOODS: [
        ("Very positive!", "very positive"),
        ("The answer is very_positive.", "very positive"),
        ("The answer is positive.", "positive"),
        ("The sentiment of this review is negative.", "negative"),
        ("Negative. The opening is positive, but the rest is bitter.", "negative"),
        ("The food is positive and the service is negative. Overall, it is neutral.", "neutral"),
        ("The review expresses a negative sentiment.", "negative"),
        ("The food is positive and the service is negative.", None),
        ("Sentiment - Positive", "positive"),
        ("Positive sentiment.", "positive"),
        ("The text has a positive sentiment.", "positive"),
        ("They seem happy and the tone is positive.", "positive"),
        ("It is more positive than negative.", "positive"),
        ("The answer is (B) negative", "negative"),
        ('The label "neutral" is the most appropriate.', "neutral"),
        ("## Sentiment\nNeutral\n\nIt lists facts.", "neutral"),
        ("I am positive that it is negative.", "negative"),
        ("It is anything but positive.", None),
        ("It is not very positive.", None),
        ("The answer is non-negative.", None),
        ("The answer is positively awful.", None),
        ("The word 'positive' appears twice.", None),
    ],
    SPAM: [
        ("Not spam", "not spam"),
        ("The answer is not spam.", "not spam"),
        ("The answer is NOT_SPAM", "not spam"),
        ("The answer is spam. No, wait: the answer is not spam.", "not spam"),
        ("This message is spam.", "spam"),
        ("It isn't spam.", None),
        ("The answer is spam or not spam.", None),
    ],
    CARDS: [
        ("The answer is card arrival.", "card_arrival"),
        ("The answer is card.", "card"),
        ("The answer is card not working.", "card_not_working"),
        ("Intent: Lost or stolen card", "lost_or_stolen_card"),
        ("The answer is card_payment.", None),
        ("The answer is card payment fee.", None),
        ("The answer is stolen card.", None),
    ],
    STARS: [
        ("4", "4"),
        ("The answer is 10.", "10"),
        ("The answer is 4.0", "4"),
        ("The answer is four.", "4"),
        ("It has 2 flaws. Rating: 4/5", "4"),
        ("The answer is 4 out of 5.", "4"),
        ("I'd give it 3 stars.", "3"),
        ("The answer is 4.5.", None),
        ("The answer is 14.", None),
        ("The answer is -1.", None),
        ("The answer is 3-4.", None),
        ("The answer is 3 or 4.", None),
        ("The parcel is 2 days late.", None),
        ("1. Read the review.\n2. Weigh it.", None),
        ("I agree with Agent 2.", None),
    ],
    SIGNS: [("The answer is −1.", "-1"), ("The answer is +1.", "1"), ("Label: 0", "0"), ("-1", "-1")],
    LANGUAGES: [
        ("The answer is C++.", "C++"),
        ("The answer is c#", "C#"),
        ("The answer is C.", "C"),
        ("The answer is .NET.", ".NET"),
        ("Let us go through it.", None),
        ("The answer is F#.", None),
    ],
    VERDICTS: [
        ("The answer is incorrect. No: the answer is correct.", "correct"),
        ("The answer is incorrect.\nSo my answer is correct.", "incorrect"),
        ("The answer is correct.\nMy answer remains unchanged.", "correct"),
        ("The answer is unchanged.", "unchanged"),
        ("My answer is incorrect.", "incorrect"),
    ],
    YES_NO: [
        ("No, it does not.", "no"),
        ("Yes, there is no doubt.", "yes"),
        ("So the answer (yes or no) is yes.", "yes"),
        ("No idea.", None),
        ("There is no way to tell.", None),
        ("Yes and no.", None),
    ],
    ("Sci/Tech", "PlayMusic", "Food & Drink", "<=50K", ">50K", "正面", "Café", "US", "us"): [
        ("The answer is sci-tech.", "Sci/Tech"),
        ("The answer is play music.", "PlayMusic"),
        ("food and drink", "Food & Drink"),
        ("The answer is <=50K.", "<=50K"),
        ("Answer: >50K", ">50K"),
        ("Answer: 正面。", "正面"),
        ("CAFE\u0301", "Café"),
        ("The answer is US.", "US"),
        ("The answer is Us.", None),
    ],
}


@pytest.mark.parametrize(
    ("labels", "reply", "answer"), [(labels, *case) for labels, cases in CASES.items() for case in cases]
)
def test_an_answer_is_a_label_as_it_is_spelt_or_nothing(labels, reply, answer):
    assert read_answer(reply, Problem("p", "?", labels=labels)) == answer


@pytest.mark.parametrize("kind", ["text", "number", "choice"])
def test_a_gold_answer_is_spelt_as_its_label_whatever_the_kind(kind):
    asked = Problem("p", "?", "Technical Issue", kind, labels=TICKETS)
    assert gold_answer(asked) == "technical_issue"
    assert is_correct(read_answer("Label: technical issue", asked), asked)
    assert gold_answer(Problem("p", "?", "refunds", kind, labels=TICKETS)) is None


def test_a_cut_reply_cannot_give_the_start_of_a_longer_label():
    assert read_answer("The answer is card", Problem("p", "?", labels=CARDS), finished=False) is None


WORDS = ["a", "not", "no", "or", "card", "Right", "1", "10", "answer", "type", "C++", "é", "the", "same"]
LABELS = st.builds(str.join, st.sampled_from(" _-"), st.lists(st.sampled_from(WORDS), min_size=1, max_size=3))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(LABELS, min_size=1, max_size=6, unique=True).map(tuple), st.text(max_size=30))
def test_any_label_is_read_back_and_nothing_else_is_ever_read(labels, noise):
    asked = Problem("p", "?", labels=labels)
    for frame in ("{}", "The answer is {}.", 'Answer: "{}"', "\\boxed{{{}}}"):
        assert read_answer(frame.format(labels[0]), asked) == labels[0]
    assert read_answer(f"{noise} {labels[0]} {noise}", asked) in (*labels, None)
