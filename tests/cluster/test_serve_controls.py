"""Changing vectors and defaults on a running endpoint, as several replicas see it."""

import asyncio
import pickle

import httpx2
import numpy as np
import pytest

from moot.agents.debate.chat import Reply, user
from moot.cluster.config import ServeSettings
from moot.cluster.serve import controls as serve_controls
from moot.cluster.serve.api import Endpoint
from moot.cluster.serve.controls import Controls
from moot.cluster.serve.keys import Keys
from moot.cluster.serve.model import ServedModel
from moot.runtime.steering.files import save_vector
from moot.runtime.steering.vectors import Vector
from moot.runtime.store.folder import Folder
from support.models import tiny_tokenizer

ADMIN = {"Authorization": "Bearer admin"}
X, Y = np.eye(64, dtype=np.float32)[:2]


class Echo:
    """Replies with the first two values of the shift, and the first position that is steered."""

    async def generate(self, request, *_):
        steering = request.steering
        shift = (steering.edits[0][0, :2].round(4) + 0).tolist() if steering else None
        return Reply(str([shift, steering and steering.first_position(5)]), "stop", 5, 1)


@pytest.fixture
def replica(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(serve_controls, "FRESH", 0.05)

    def start(admin="admin", state=tmp_path / "state"):
        vectors = {"kind": Vector("kind", 0, Y - X), "rude": Vector("rude", 0, X)}
        controls = Controls(vectors, state and Folder(state), tiny_model)
        model = ServedModel(Echo(), tiny_tokenizer())
        app = Endpoint(model, None, controls, ServeSettings(), Keys.of(None, admin)).app()
        return httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://127.0.0.1/v1")

    return start


@pytest.fixture
def file(tiny_model, tmp_path):
    def make(values, base=tiny_model):
        save_vector(Folder(tmp_path), Vector("v", 0, values), base)
        return (tmp_path / "v.safetensors").read_bytes()

    return make


async def ask(http, **fields):
    response = await http.post("chat/completions", json={"model": "moot", "messages": [user("Hi")], **fields})
    return (
        response.json()["choices"][0]["message"]["content"] if response.is_success else response.status_code
    )


async def test_a_change_reaches_every_replica_and_later_ones(replica, file):
    first, second = replica(), replica()
    for size in (1, 2, 3):
        await ask(second)
        (await first.put("steering/new", content=file(size * Y), headers=ADMIN)).raise_for_status()
        assert await ask(second, steering={"new": 1}) == f"[[0.0, {size}.0], 4]"
    await asyncio.gather(
        first.put("steering/new/default", json={"strength": 2}, headers=ADMIN),
        second.delete("steering/rude", headers=ADMIN),
    )
    later = replica()
    assert [row["name"] for row in (await later.get("steering")).json()["data"]] == ["kind", "new"]
    assert await ask(later, steering_tokens="all") == "[[0.0, 6.0], 0]"
    assert await ask(later, steering={"new": 0}) == "[None, None]"
    assert await ask(later, steering={"rude": 1}) == 400


async def test_a_client_cannot_undo_a_lock_even_with_another_vector(replica):
    http = replica()
    await http.put("steering/rude/default", json={"strength": -3, "locked": True}, headers=ADMIN)
    assert await ask(http, steering={"rude": 0}) == 403
    assert await ask(http) == await ask(http, steering={"rude": -3}) == "[[-3.0, 0.0], 4]"
    assert await ask(http, steering={"kind": -3}) == "[[-3.0, -3.0], 4]"


async def test_a_change_that_was_cut_short_is_passed_over(replica, tmp_path):
    Folder(tmp_path).write("state/changes/1", b'{"name": "ru')
    await replica().put("steering/rude/default", json={"strength": 1}, headers=ADMIN)
    assert await ask(replica()) == "[[1.0, 0.0], 4]"


async def test_a_bad_change_is_refused_and_leaves_nothing(replica, file, tmp_path):
    http = replica()
    uploads = {
        "not a steering vector": ("new", pickle.dumps(X)),
        "was made for other/model": ("new", file(X, "other/model")),
        "not finite": ("new", file(X * np.nan)),
        "holds 3 values": ("new", file(X[:3])),
        "name has up to 64": ("..%5Cup", file(X)),
        "between -20 and 20": ("rude/default", b'{"strength": 21}'),
        "finite number": ("rude/default", b'{"strength": NaN}'),
        "Did you mean 'rude'": ("rud/default", b'{"strength": 1}'),
    }
    for message, (path, data) in uploads.items():
        refused = await http.put(f"steering/{path}", content=data, headers=ADMIN)
        assert refused.is_client_error and message in refused.json()["error"]["message"]
    assert not (tmp_path / "state").exists()


async def test_a_change_needs_the_admin_key_and_a_place_to_keep_it(replica):
    assert (await replica().delete("steering/rude")).status_code == 401
    assert (await replica(admin=None).delete("steering/rude", headers=ADMIN)).status_code == 403
    assert (await replica(state=None).delete("steering/rude", headers=ADMIN)).status_code == 409
