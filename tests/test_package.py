import ast
import json
import sys
import zipfile

import pytest

from support.debates import ROOT
from support.installs import LAYERS, build_wheel, install, make_checkout, run
from support.server import Server


def imports(file):
    """The top-level name of everything that a source file imports. Ours are relative."""
    depth = len(file.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level in (0, depth):
            yield from [node.module.partition(".")[0]] if node.module else (a.name for a in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_those_below_it(layer):
    barred = {"moot", *LAYERS[LAYERS.index(layer) + 1 :], *(["ray", "torch"] if layer == "agents" else [])}
    assert [
        (file.name, name) for file in (ROOT / layer).rglob("*.py") for name in imports(file) if name in barred
    ] == []


@pytest.mark.parametrize(
    ("code", "barred"),
    [
        ("import moot.cluster.cli", ["ray", "torch", "pydantic", "pyarrow", "numpy"]),
        ("from moot.cluster import run_recipe; from moot.runtime import export_debates", ["ray", "torch"]),
        (
            "import moot.runtime.engines.transformers.engine, moot.trainers.vectors.activations",
            ["ray", "moot.agents.sections"],
        ),
    ],
)
def test_heavy_libraries_load_only_when_used(code, barred):
    assert (
        run(sys.executable, "-c", f"{code}; import sys; print([m for m in {barred} if m in sys.modules])")
        == "[]\n"
    )


def test_every_public_name_resolves():
    for layer in LAYERS:
        package = __import__(f"moot.{layer}", fromlist=["*"])
        assert package.__all__
        assert all(callable(getattr(package, name)) for name in package.__all__)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return make_checkout(tmp_path_factory.mktemp("checkout"))


def test_the_wheel_holds_every_file(checkout, tmp_path):
    files = {f"moot/{name}" for name in run("git", "ls-files", *LAYERS, cwd=checkout).split()}
    packed = {
        name
        for name in zipfile.ZipFile(build_wheel(checkout, tmp_path)).namelist()
        if ".dist-info" not in name
    }
    assert packed == {name for name in files if not name.startswith("moot/cluster/manifests/")}


def test_installed_from_git_it_runs_a_shipped_recipe(checkout, tmp_path):
    moot = install(f"git+{checkout.as_uri()}", tmp_path / "env") / "moot"
    with Server() as server:
        small = ["--set", "stages=['debate','eval']", "--set", "eval.limit=3", "--limit", "2"]
        run(moot, "run", "quickstart", "--url", server.url, *small, "--out", "run", cwd=tmp_path)
    assert [row["accuracy"] for row in json.loads((tmp_path / "run/eval/summary.json").read_text())] == [1, 1]
