"""Files of texts and their classes."""

import pytest

from moot.agents import InputError
from moot.agents.tasks import hub, labels, reader
from moot.agents.tasks.twins import twin_key
from support.files import load

TICKETS = "Charged twice,billing\nIt crashes,bug\nHello,\nRefund please,Billing \n"


@pytest.mark.parametrize(
    "header",
    ["text,label", "Text,Category", "sentence,class", "utterance,intent", "prompt,label", "text,target"],
)
def test_agents_are_shown_the_labels_in_the_gold(read, header):
    problems = read("a.csv", f"{header}\n{TICKETS}")
    assert [p.gold for p in problems] == ["billing", "bug", None, "billing"]
    assert {(p.kind, p.labels, p.category) for p in problems} == {("text", ("billing", "bug"), None)}


def test_any_columns_can_be_named_as_the_text_and_the_label(read):
    problems = read("a.csv", f"Betreff,Team\n{TICKETS}", columns={"question": "Betreff", "label": "Team"})
    assert problems == read("a.csv", f"text,label\n{TICKETS}")


def test_a_rare_label_is_offered_whatever_the_limit_the_sample_or_the_file(read, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "SAMPLE_ROWS", 2)
    rows = [{"text": f"T{n}"} for n in range(3)] + [{"text": name, "label": name} for name in "yyyx"]
    [first] = read("train.jsonl", rows, limit=1)
    assert (first.kind, first.labels) == ("text", ("x", "y"))
    read("test.csv", "text,label\nOne,z\n")
    assert {problem.labels for problem in load(tmp_path)} == {("x", "y", "z")}
    assert [twin_key(p) for p in load(tmp_path) if p.question == "T0"] == [twin_key(first)]


def test_labels_that_are_given(read):
    given = {"labels": ["Bug", "Billing", "Sales"]}
    problems = read("a.csv", f"text,label\n{TICKETS}", **given)
    assert [(p.gold, p.labels) for p in problems[:2]] == [
        (g, tuple(given["labels"])) for g in ("Billing", "Bug")
    ]
    [unlabelled] = read("a.csv", "text\nHow many seats?\n", **given)
    assert (unlabelled.kind, unlabelled.gold, len(unlabelled.labels)) == ("text", None, 3)
    assert [p.gold for p in read("a.csv", "text,label\nx,1\ny,0\n", **given)] == ["Billing", "Bug"]
    assert [p.gold for p in read("a.csv", "text,label\nx,1\ny,3\n", **given)] == ["Bug", "Sales"]
    with pytest.raises(InputError, match="may count labels from 0 or from 1"):
        read("a.csv", "text,label\nx,1\n", **given)
    with pytest.raises(InputError, match=r"line 2: the label 'biling' is not in task\.labels"):
        read("a.csv", "text,label\nx,biling\n", **given)
    with pytest.raises(ValueError, match="two or more different names"):
        load("a.csv", labels=["a", "a"])


@pytest.mark.parametrize(
    ("table", "kind", "found"),
    [
        ("review,label\nGood,10\nBad,2\n", "text", ("2", "10")),
        ("text,label\nGood,1.0\nBad,0.0\nHm,NaN\n", "text", ("0", "1")),
        ("prompt,label\n6*7?,42\n6*8?,48\n", "number", ()),
        ("sentence,label\nAlike,4.5\nUnlike,0.25\n", "number", ()),
        ("question,answer,label\nPeru?,Lima,easy\nMali?,Bamako,hard\n", "text", ()),
        ("question,class\nWhy?,7b\nHow?,8a\n", "open", ()),
        ("input,target\na,yes\nb,no\nc,yes\nd,no\n", "text", ()),
        ("text\nHello\n", "open", ()),
    ],
)
def test_not_every_label_is_a_class(read, table, kind, found):
    assert {(problem.kind, problem.labels) for problem in read("a.csv", table)} == {(kind, found)}


def test_too_many_labels_are_refused(read, monkeypatch):
    monkeypatch.setattr(labels, "MOST_LABELS", 1)
    with pytest.raises(InputError, match="more than 1 different labels"):
        read("a.csv", f"text,label\n{TICKETS}")


def test_a_hub_datasets_classes_have_their_names_wherever_it_is(tmp_path, monkeypatch):
    from datasets import ClassLabel, Dataset

    names = ["neg", "pos", "mixed"]
    dataset = Dataset.from_dict({"text": ["Good", "Bad", "Hm"], "label": [1, 0, -1]})
    dataset = dataset.cast_column("label", ClassLabel(names=names))
    dataset.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(hub, "_download", lambda *_: dataset)
    for source in (dataset, dataset.to_iterable_dataset(), tmp_path / "a.parquet", "hf:me/reviews"):
        problems = load(source)
        assert {p.question: p.gold for p in problems} == {"Good": "pos", "Bad": "neg", "Hm": None}
        assert {p.labels for p in problems} == {tuple(names)}
    with_options = dataset.add_column("options", [["1", "0", "2"]] * 3)
    assert [(p.gold, p.labels) for p in load(with_options)] == [("B", ()), ("A", ()), (None, ())]
