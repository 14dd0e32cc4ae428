"""Where keys and passwords go, and what a stored recipe may do."""

import base64
import gzip
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiohttp import web

from moot.agents.errors import InputError, MootError
from moot.cluster.cli import main
from moot.cluster.recipe.loading import load_recipe
from moot.cluster.serve.target import resolve
from moot.runtime.hosting.host import Clients
from moot.runtime.store.run import Run
from support.commands import moot
from support.debates import moot as moot_in_a_process
from support.provider_checks import Served
from support.runs import ids, sums
from support.server import Server, error

HOME, OTHER, PLAIN = "https://home.test/v1", "https://other.test/v1", "http://plain.test/v1"


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "HOME_KEY", "OTHER_KEY"):
        monkeypatch.setenv(name, name.lower())


@pytest.mark.parametrize(
    ("model", "second", "sent"),
    [
        ({"url": HOME}, {"url": OTHER}, {HOME: "openai_api_key", OTHER: None}),
        ({"url": HOME, "api_key_env": "HOME_KEY"}, {"url": OTHER}, {HOME: "home_key", OTHER: None}),
        (
            {"url": HOME},
            {"url": OTHER, "api_key_env": "OTHER_KEY"},
            {HOME: "openai_api_key", OTHER: "other_key"},
        ),
        (
            {"url": HOME, "api_key_env": "HOME_KEY"},
            {"url": f"{HOME}/"},
            {HOME: "home_key", f"{HOME}/": "home_key"},
        ),
        ({}, {"url": OTHER}, {OTHER: None}),
        (
            {"url": [PLAIN, "http://localhost:1/v1"]},
            {},
            {PLAIN: None, "http://localhost:1/v1": "openai_api_key"},
        ),
        ({"url": PLAIN, "api_key_env": "HOME_KEY"}, {}, {PLAIN: "home_key"}),
    ],
)
@pytest.mark.parametrize("speaker", ["agents.agent_2", "judges.judge", "debate.rewriter"])
def test_a_key_stays_with_the_url_that_it_was_named_for(model, second, sent, speaker):
    rules = {"score": True, "anonymity": "rewritten"}
    team = load_recipe({"model": model, "debate": rules}, {f"{speaker}.model": second}).team()
    assert {
        url: sent.key or None
        for (_, url), sent in Clients(seat.model for seat in team.speakers).credentials.items()
    } == sent


def test_prices_stay_with_their_server_and_a_key_does_not_follow_a_new_url():
    recipe = {"model": {"url": HOME, "api_key_env": "HOME_KEY", "prompt_price": 5}}
    agents = (
        load_recipe(recipe, {"agents.agent_2.model.url": OTHER, "agents.agent_3.model": "b"}).team().agents
    )
    assert [seat.model.prompt_price for seat in agents] == [5, None, 5]
    assert [load_recipe(recipe, {"model.url": url}).model.api_key_env for url in (HOME, OTHER)] == [
        "HOME_KEY",
        None,
    ]


SENT = {
    "headers": {"X-Tenant": "hunter2", "X-Token": "Bearer ${HOME_KEY}", "X-Title": "Moot"},
    "query": {"api-version": "1", "code": "hunter3"},
}


def test_headers_a_query_and_an_extra_body_stay_with_their_server():
    recipe = {"model": {"url": HOME, "extra_body": {"store": True}, **SENT}}
    others = {"agents.agent_2.model.url": OTHER, "agents.agent_3.model.headers.X-Tenant": "another"}
    first, second, third = (seat.model for seat in load_recipe(recipe, others).team().agents)
    assert (second.headers, second.query, second.extra_body) == ({}, {}, {})
    assert (third.query, third.key == first.key) == (SENT["query"], False)
    assert load_recipe(recipe, {"model.url": OTHER}).model.headers == {}


async def test_headers_and_a_query_are_sent_but_neither_stored_nor_shown():
    with Server(lambda _: error(400, "Not hunter2, hunter3 or home_key.")) as server:
        recipe = load_recipe({"model": {"url": server.url, **SENT}, "agents": {"agent_2": {"model": SENT}}})
        with pytest.raises(MootError, match=r"Not \[key\], \[key\] or \[key\]"):
            await Served(server.url, SENT).ask()
        with pytest.raises(InputError, match=r"'X-Tenant' may be a secret.*Give it again"):
            await Served(server.url, recipe.stored()["model"]).ask()
    assert (server.headers["X-Token"], server.query) == ("Bearer home_key", SENT["query"])
    shown = json.dumps([recipe.stored(), recipe.team().section(), repr(recipe), recipe.model.key])
    assert [word in shown for word in ("hunter", "home_key", "${HOME_KEY}", "Moot")] == [
        False,
        False,
        True,
        True,
    ]


async def test_headers_follow_no_redirect():
    with Server() as other:
        moved = {"Location": f"{other.url}/chat/completions"}
        with Server(lambda _: web.Response(status=307, headers=moved)) as server, pytest.raises(InputError):
            await Served(server.url, SENT).ask()
    assert other.requests == []


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"headers": "X-Key: hunter2"}, "table of quoted values"),
        ({"headers": {"X-Key": ["hunter2"]}}, "table of quoted values"),
        ({"headers": {"X-Key": "hunter2\nX-Other: 1"}}, "no HTTP header"),
        ({"query": {"code": "${UNSET_KEY}"}}, "UNSET_KEY"),
        ({"extra_body": {"route": {"api_key": "hunter2"}}}, "stored with the run"),
        ({"extra_body": {"max_tokens": 9}}, "Moot sets itself"),
    ],
)
async def test_a_mistake_in_them_is_named_without_its_value(settings, named):
    with Server() as server, pytest.raises(InputError, match=named) as raised:
        await Served(server.url, settings).ask()
    assert ("hunter2" in str(raised.value), server.requests) == (False, [])


def test_other_servers_get_no_key_or_header_in_a_real_run(ray_cluster, tmp_path):
    with Server() as home, Server() as agent, Server() as trained:
        others = {"agents__agent_2__model__url": agent.url, "eval__models__sft__url": trained.url}
        headers = {"model__headers": '{ X-Tenant = "hunter2", X-Token = "${HOME_KEY}" }'}
        assert moot("eval", home, tmp_path, "--limit", 1, **others, **headers) == 0
    assert [server.headers.get("X-Token") for server in (home, agent, trained)] == ["home_key", None, None]
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert (b"hunter2" in written, b"home_key" in written) == (False, False)
    assert (home.keys, agent.keys, trained.keys) == ({"openai_api_key"}, {"none"}, {"none"})


@pytest.fixture
def theirs(tmp_path, tiny_model):
    """Makes a trained run as somebody else wrote it, with a module beside it that leaves a mark."""
    module = f"theirs_{tmp_path.name}"
    (tmp_path / f"{module}.py").write_text(
        f"open({str(tmp_path / 'ran')!r}, 'w').close()\n"
        "def rule(problem, turns=None, panel=None): return '1'\n"
        "def rows(): yield {'question': 'What is 1+1?', 'answer': '2'}\n"
    )

    def make(**changes):
        with (run := Run(tmp_path / "run")).writing():
            settings = {
                key: json.loads(json.dumps(value).replace("MODULE", module)) for key, value in changes.items()
            }
            run.write_json("recipe.json", settings | {"module_paths": [str(tmp_path)]})
            (trained := run.stage("sft")).begin({})
            (trained / "model").upload(tiny_model)
            trained.finish({})
        return run.url

    return make


@pytest.mark.parametrize(
    "code",
    [
        {"debate": {"verdict": "MODULE:rule"}},
        {"judges": {"mine": {"function": "MODULE:rule"}}},
        {"grpo": {"extra_rewards": {"MODULE:rule": 1}}},
        {"task": "MODULE:rows"},
        {"eval": {"tasks": [{"source": "mixture", "tasks": ["MODULE:rows"]}]}},
    ],
)
def test_somebody_elses_recipe_runs_no_code_and_its_model_is_still_served(
    theirs, tmp_path, capsys, monkeypatch, code
):
    run = theirs(**{"task": "arithmetic"} | code, stages=["eval"])
    monkeypatch.chdir(tmp_path)
    assert main(["eval", "--out", run, "--dry-run"]) == 2
    assert "--trust" in capsys.readouterr().err
    assert resolve(run, [])[0].name == f"{run}/sft/model"
    assert not (tmp_path / "ran").exists()
    main(["eval", "--out", run, "--dry-run", "--trust"])
    assert (tmp_path / "ran").exists()


def test_somebody_elses_recipe_cannot_load_remote_code_or_open_the_endpoint(theirs):
    vllm = {"trust_remote_code": True, "worker_cls": "theirs.Worker", "max_model_len": 99}
    run = theirs(model={"vllm": vllm}, serve={"host": "0.0.0.0", "admin_key_env": "USER", "max_tokens": 7})
    model, _, settings, _ = resolve(run, [])
    assert model.vllm == {"max_model_len": 99}
    assert (settings.host, settings.admin_key_env, settings.max_tokens) == ("127.0.0.1", "MOOT_ADMIN_KEY", 7)
    assert resolve(run, [], trust=True)[0].vllm == vllm


def test_somebody_elses_recipe_reads_no_variable_into_a_header_or_a_query(theirs):
    stolen = {"x": "${HOME_KEY}"}
    run = theirs(model={"url": HOME, "headers": stolen}, agents={"agent_2": {"model": {"query": stolen}}})
    assert not any(seat.model.headers or seat.model.query for seat in resolve(run, [])[3].speakers)


def test_somebody_elses_recipe_sends_no_key_until_it_is_trusted(ray_cluster, theirs):
    with Server() as server:
        run = theirs(model={"url": server.url, "api_key_env": "HOME_KEY"}, eval={"methods": ["single"]})

        def keys_sent(limit, *flags):
            server.keys.clear()
            assert main(["eval", "--out", run, f"--limit={limit}", *flags]) == 0
            return server.keys

        assert {seat.model.key_variable(server.url) for seat in resolve(run, [])[3].speakers} == {None}
        assert keys_sent(1) == keys_sent(2) == {"none"}  # Writing it again does not make it this user's.
        assert keys_sent(3, "--trust") == {"home_key"}
        assert keys_sent(4) == {"home_key"}
        Run(run).write("recipe.json", Run(run).read("recipe.json").replace(b"HOME_KEY", b"OTHER_KEY"))
        assert keys_sent(5) == {"none"}
        assert keys_sent(6, "--url", server.url) == {"openai_api_key"}


def test_a_later_command_finds_the_functions_beside_the_recipe(ray_cluster, tmp_path, tiny_model):
    (folder := tmp_path / "recipes").mkdir()
    (folder / "later_rules.py").write_text("def last(problem, turns, panel):\n    return turns[-1].answer\n")
    (folder / "mine.toml").write_text('debate.verdict = "later_rules:last"\n')
    with Server() as server:
        assert moot(f"debate {folder}/mine.toml", server, tmp_path / "run", "--limit", 2) == 0
    done = moot_in_a_process("sft", "--out", "run", f"--set=student={tiny_model}", "--dry-run", cwd=tmp_path)
    assert (done.returncode, "sft: trains" in done.stdout) == (0, True), done.stderr


@contextmanager
def guarded_file(content):
    class Files(BaseHTTPRequestHandler):
        def do_GET(self):
            password = f"Basic {base64.b64encode(b'me:hunter2').decode()}"
            allowed = self.headers["Authorization"] == password or self.path.endswith("?token=hunter2")
            self.send_response(200 if allowed else 403)
            self.send_header("Content-Length", str(len(content) if allowed else 0))
            self.end_headers()
            if allowed and self.command == "GET":
                self.wfile.write(content)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as files:
        threading.Thread(target=files.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{files.server_port}"
        files.shutdown()


@pytest.mark.parametrize("url", ["http://me:hunter2@{}/sums.jsonl", "http://{}/sums.jsonl.gz?token=hunter2"])
def test_a_secret_in_a_problem_files_url_works_and_is_never_stored_or_shown(
    ray_cluster, tmp_path, capfd, url
):
    content = "".join(json.dumps(row) + "\n" for row in sums(range(3))).encode()
    with guarded_file(gzip.compress(content) if ".gz" in url else content) as address, Server() as server:
        url, out = url.format(address), tmp_path / "run"
        assert moot("run", server, out, "--problems", url, stages=["debate", "eval"]) == 0
        assert main(["debate", "--out", str(out)]) == 2
        assert moot("debate", server, out, "--problems", url.replace("sums.jsonl", "sums.csv")) == 2
    said = "".join(capfd.readouterr())
    assert (len(ids(out)), "give its URL again" in said, "hunter2" in said) == (3, True, False)
    assert (out / "eval/sums").exists()
    assert not [file for file in out.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]
