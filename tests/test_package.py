import ast
import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from support.debates import ROOT
from support.server import Server

LAYERS = ["agents", "runtime", "trainers", "studies", "cluster"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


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
            "import moot.runtime.transformers_engine, moot.trainers.activations",
            ["ray", "moot.agents.settings"],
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
    """A git repository that holds the working tree as it stands."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in LAYERS:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    run("git", "init", "-q", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "test", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, checkout)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file(checkout, wheel):
    files = {f"moot/{name}" for name in run("git", "ls-files", *LAYERS, cwd=checkout).split()}
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    assert packed == {name for name in files if not name.startswith("moot/cluster/manifests/")}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_it_runs_a_recipe(source, checkout, wheel, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python = tmp_path / "env/bin/python"
    # Dependencies are borrowed. A folder named in a .pth file lends its packages but not its editable Moot.
    (next(tmp_path.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    wanted = wheel if source == "wheel" else f"git+{checkout.as_uri()}"
    run(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", wanted)
    assert str(tmp_path) in run(
        python, "-c", "import moot.cluster; print(moot.cluster.__file__)", cwd=tmp_path
    )
    with Server() as server:
        small = ["--set", "stages=['debate','eval']", "--set", "eval.limit=3", "--limit", "2"]
        run(
            tmp_path / "env/bin/moot",
            "run",
            "quickstart",
            "--url",
            server.url,
            *small,
            "--out",
            "run",
            cwd=tmp_path,
        )
    assert [row["accuracy"] for row in json.loads((tmp_path / "run/eval/summary.json").read_text())] == [1, 1]
