"""What a run does about outages, seats that cannot work, empty turns and missing judgements."""

import asyncio
import threading
from collections import Counter
from contextlib import ExitStack
from itertools import count

import pytest

from moot.cluster.pipeline.stages.debate import DebateStage
from moot.runtime.hosting import host, outages, pool
from moot.runtime.store.exports import debates_of
from support.billing import JUDGEMENT, is_judging
from support.commands import moot
from support.debates import write_problems
from support.in_process import without_ray
from support.server import Server, completion, error, expression_in, prompt_of, solve

TRIES = 5


@pytest.fixture
def run(monkeypatch, tmp_path):
    without_ray(monkeypatch)
    monkeypatch.setattr(pool, "_COOLDOWN_SECONDS", 0.3)
    problems = write_problems(tmp_path / "problems.jsonl", 100)

    def run(server, *flags, command="debate", out="run", **settings):
        return moot(command, server, tmp_path / out, "--problems", problems, *flags, **settings)

    return run


def saved(tmp_path, out="run"):
    return list(debates_of(tmp_path / out))


def down(after, times, answer):
    """A server that fails `times` requests, once it has answered some."""
    calls = count()
    return lambda body: answer() if after <= next(calls) < after + times else solve(body)


@pytest.mark.parametrize("answer", [lambda: None, lambda: error(503, "Restarting.")], ids=["dropped", "503"])
def test_an_outage_is_waited_for_and_no_turn_is_paid_for_twice(run, tmp_path, answer):
    with Server(down(10, 45, answer)) as server:
        assert run(server, "--limit", 10, model__concurrency=6) == 0
    assert len(saved(tmp_path)) == 10
    assert len(server.requests) <= 30 + 45 + 1


@pytest.mark.parametrize("after", [0, 10], ids=["still loading", "restarting"])
def test_the_user_is_told_once_that_the_run_waits(run, capsys, after):
    with Server(down(after, 45, lambda: error(503, "Loading model"))) as server:
        assert run(server, "--limit", 10, model__concurrency=6) == 0
    assert capsys.readouterr().err.count("Loading model. Waiting for it for up to 300 seconds.") == 1


@pytest.mark.parametrize("urls", [1, 2])
def test_a_server_that_stops_listening_is_waited_for(run, tmp_path, urls):
    answered, finished = threading.Event(), threading.Event()

    def behave(body):
        if len(first.requests) > 12:
            answered.set()
        return solve(body)

    def restart():
        answered.wait(30)
        first.__exit__()
        finished.wait(2)
        with Server(port=int(first.url.split(":")[2].removesuffix("/v1"))):
            finished.wait(60)

    with Server() as dead:
        pass
    first = Server(behave, delay=1).__enter__()
    (thread := threading.Thread(target=restart)).start()
    try:
        assert run(first, *["--url", dead.url][: 2 * urls - 2], "--limit", 30, model__concurrency=3) == 0
    finally:
        finished.set()
        thread.join()
    assert len(saved(tmp_path)) == 30


def test_a_server_that_went_down_between_stages_is_waited_for(run, capsys, monkeypatch):
    monkeypatch.setattr(host, "LONGEST_OUTAGE", 0.2)
    with ExitStack() as running:
        server = running.enter_context(Server())
        monkeypatch.setattr(DebateStage, "result", lambda _: running.close())
        assert run(server, "--limit", 2, command="run", stages='["debate", "eval"]', eval__limit=2) == 1
    said = capsys.readouterr().err
    assert "Waiting for it" in said and "Check the URL" not in said


@pytest.mark.parametrize("urls", [1, 2])
def test_an_outage_past_the_limit_stops_the_run(run, tmp_path, capsys, monkeypatch, urls):
    for module in (outages, host):
        monkeypatch.setattr(module, "LONGEST_OUTAGE", 0.5)
    behave = down(12, 10**6, lambda: error(502, "Bad gateway."))
    with Server(behave) as server, Server(behave) as spare:
        assert run(server, *["--url", spare.url][: 2 * urls - 2], model__concurrency=3) == 1
    assert "It has been down for 0.5 seconds" in capsys.readouterr().err
    assert 3 <= len(saved(tmp_path)) <= 4


@pytest.mark.parametrize("fault", ["silence", "dropped", "503"])
def test_a_problem_that_is_never_answered_costs_the_stated_tries(run, tmp_path, fault):
    async def behave(body):
        if expression_in(body) != "0+1":
            return solve(body)
        if fault == "silence":
            await asyncio.Event().wait()
        return error(503, "No.") if fault == "503" else None

    with Server(behave) as server:
        for runs in (1, 2):  # In the second it is the only problem left.
            assert run(server, "--limit", 5, model__timeout=0.3, debate__agents=1) == 1
            assert sum(expression_in(body) == "0+1" for body in server.requests) == runs * TRIES
    assert len(saved(tmp_path)) == 4


def test_lost_credit_stops_the_run_before_any_later_stage(run, tmp_path, capsys):
    gone = lambda: error(400, "Your credit balance is too low to access the Anthropic API.")  # noqa: E731
    with Server(down(30, 10**6, gone)) as server:
        assert run(server, command="run", stages='["debate", "eval"]', model__concurrency=6) == 2
    assert "credit" in capsys.readouterr().err
    assert len(server.requests) <= 36
    assert not (tmp_path / "run/eval").exists()


@pytest.mark.parametrize("seat", ["agents__agent_3", "judges__judge"])
@pytest.mark.parametrize(
    ("refusal", "code", "debates"),
    [
        ((404, "The model `bad` does not exist."), 2, 4),
        ((401, "Incorrect API key."), 2, 4),
        ((400, "Nothing that Moot has heard before."), 1, 20),
    ],
)
def test_a_seat_that_cannot_work_is_found_after_a_few_debates(run, seat, refusal, code, debates):
    def behave(body):
        return error(*refusal) if body["model"] == "bad" else JUDGEMENT if is_judging(body) else solve(body)

    with Server(behave) as server:
        assert run(server, debate__score=True, **{f"{seat}__model__name": "bad"}) == code
        assert len({expression_in(body) for body in server.requests}) <= debates + 1
        if code == 2:
            assert run(server, "--limit", 2, debate__score=True, **{f"{seat}__model__name": "good"}) == 0


def test_flagged_problems_that_come_first_are_not_taken_for_a_bad_seat(run, tmp_path):
    def behave(body):
        is_flagged = int(expression_in(body).removesuffix("+1")) < 20
        return error(403, "Your input was flagged.") if is_flagged else solve(body)

    with Server(behave) as server:
        assert run(server, "--limit", 25, agents__agent_2__sampling__temperature=0.2) == 1
    assert len(saved(tmp_path)) == 5


def test_a_wrong_url_for_one_seat_is_not_taken_for_an_outage(run, capsys):
    with Server() as dead:
        pass
    with Server() as server:
        assert run(server, debate__score=True, judges__judge__model__url=dead.url) == 2
    assert "Check the URL" in capsys.readouterr().err
    assert len(server.requests) <= 15


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_later_stages_model_is_refused_before_the_debates(run, tmp_path, capsys, flags):
    (tmp_path / "adapter").mkdir()
    (tmp_path / "adapter/config.json").write_text('{"model_type": "t5", "is_encoder_decoder": true}')
    later = {"stages": '["debate", "eval"]', "eval__models__sft": tmp_path / "adapter"}
    with Server() as server:
        assert run(server, *flags, command="run", **later) == 2
    assert "does not continue text" in capsys.readouterr().err
    assert not server.requests


def thinks(body):
    """The model `thinker` needs 200 tokens before it says anything."""
    if body["model"] == "thinker" and body["max_tokens"] < 200:
        return completion(None, "length", reasoning_content="Hmm.")
    return JUDGEMENT if is_judging(body) else solve(body)


@pytest.mark.parametrize("seat", ["agents.agent_2", "judges.judge"])
@pytest.mark.parametrize("problems", [2, 100])
def test_a_limit_that_leaves_turns_empty_stops_the_run_and_can_be_raised(
    run, tmp_path, capsys, seat, problems
):
    flags = ["--limit", problems, f"--set={seat}.model.name=thinker", "--set=debate.score=true"]
    with Server(thinks) as server:
        for _ in range(2):
            assert run(server, *flags, f"--set={seat}.sampling.max_tokens=100") == 2
            assert f"Raise {seat}.sampling.max_tokens" in capsys.readouterr().err
        assert len({expression_in(body) for body in server.requests}) <= 12
        assert run(server, *flags, f"--set={seat}.sampling.max_tokens=300") == 0
    assert [all(turn.text for turn in trace.turns) for trace in saved(tmp_path)] == [True] * problems


def thinks_unmarked(body):
    """As vLLM with no reasoning parser, and a template that opens the thought."""
    thought = "The answer is 61. Or is it?"
    if body["max_tokens"] < 600:
        return completion(thought, "length")
    return f"{thought}\n</think>\n\n{JUDGEMENT if is_judging(body) else solve(body)}"


def test_a_thought_that_the_template_opens_gets_room_and_is_never_graded(run, tmp_path, capsys):
    with Server(thinks_unmarked) as server:
        assert run(server, "--limit", 5, debate__score=True) == 0
        assert run(server, out="short", debate__sampling__max_tokens=100) == 2
    assert [(trace.correct, trace.score) for trace in saved(tmp_path)] == [(True, 0.8)] * 5
    assert not any("61" in turn.text for trace in saved(tmp_path) for turn in trace.turns)
    assert "Raise debate.sampling.max_tokens" in capsys.readouterr().err
    assert len(saved(tmp_path, "short")) <= 8


def test_ordinary_replies_that_are_cut_cost_one_easy_question(run, tmp_path):
    def behave(body):
        return "2" if "only the number" in prompt_of(body) else completion("On and on", "length")

    with Server(behave) as server:
        assert run(server, "--limit", 5, debate__rounds=1) == 0
    assert Counter(body["max_tokens"] for body in server.requests) == {512: 15, 4096: 1}
    assert {turn.text for trace in saved(tmp_path) for turn in trace.turns} == {"On and on"}


def test_with_a_limit_of_the_users_one_reply_brings_full_speed(run):
    async def behave(body):
        """No debate can end until all have begun, for want of any reply but the first."""
        if len(server.requests) == 3 * 20:
            all_begun.set()
        if body is not server.requests[0]:
            await asyncio.wait_for(all_begun.wait(), 5)
        return solve(body)

    all_begun = asyncio.Event()
    with Server(behave) as server:
        assert run(server, "--limit", 20, debate__sampling__max_tokens=100) == 0
    assert len(server.requests) == 3 * 20


def test_an_evaluation_only_reports_empty_turns(run, capsys):
    settings = {"agents__agent_2__model__name": "thinker", "debate__sampling__max_tokens": 100}
    with Server(thinks) as server:
        assert run(server, "--limit", 20, command="eval", **settings) == 0
    assert "agent_2 said nothing in" in capsys.readouterr().err


@pytest.mark.parametrize(
    "answer", [lambda: error(500, "Judge is out."), lambda: "Fine!"], ids=["500", "prose"]
)
def test_a_missing_judgement_is_asked_for_again_without_another_debate(run, tmp_path, capsys, answer):
    tries = Counter()

    def behave(body):
        if not is_judging(body):
            return solve(body)
        tries[problem := expression_in(body)] += 1
        return answer() if problem in failing else JUDGEMENT

    failing, flags = {"3+1", "4+1"}, ["--limit", 10, "--set=debate.score=true"]
    with Server(behave) as server:
        assert run(server, *flags) == 1
        assert "debate lacks 2 judgements" in capsys.readouterr().err
        assert tries["3+1"] == 2 * (1 if answer() == "Fine!" else TRIES)
        assert run(server, *flags, "--dry-run") == 0
        assert "2 missing judgements" in capsys.readouterr().out
        failing.clear()
        for out, more in [("copy", ["--from", tmp_path / "run"]), ("run", [])]:
            server.requests.clear()
            assert run(server, *flags, *more, out=out) == run(server, *flags, *more, out=out) == 0
            assert [is_judging(body) for body in server.requests] == [True, True]
            assert [trace.score for trace in saved(tmp_path, out)] == [0.8] * 10
    assert not (tmp_path / "run/debate/spare").exists()


def test_a_dry_run_calls_no_checker_and_takes_open_problems(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "noting_checker.py").write_text(
        f"def check(problem, reply):\n    open({str(tmp_path / 'called')!r}, 'w').close()\n    return True\n"
    )
    with Server() as server:
        assert run(server, "--limit", 5) == 0
        for out, more in [("run", []), ("copy", ["--from", tmp_path / "run"]), ("new", [])]:
            flags = ["--limit", 5, "--dry-run", "--set=task.checker=noting_checker:check", *more]
            assert run(server, *flags, out=out, command="run", stages='["debate", "eval"]') == 0
        assert not (tmp_path / "called").exists()
        assert run(server, "--limit", 1, "--dry-run", out="new", task__kind="open") == 0
    assert "debate: 1 debate, about" in capsys.readouterr().out


@pytest.mark.parametrize("key", ["judges.mine.function", "task.checker", "debate.protocol", "debate.verdict"])
def test_a_users_function_that_raises_is_shown_with_its_error(run, tmp_path, monkeypatch, capsys, key):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "raising_code.py").write_text("async def broken(*_):\n    return {}['missing']\n")
    with Server(lambda body: JUDGEMENT if is_judging(body) else solve(body)) as server:
        assert run(server, f"--set={key}=raising_code:broken", debate__score=True) != 0
    assert "KeyError: 'missing'" in capsys.readouterr().err
    assert len({expression_in(body) for body in server.requests}) <= 20
