"""Moot as a user gets it: built, and installed away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from support.debates import ROOT

LAYERS = ["agents", "runtime", "trainers", "studies", "cluster"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make_checkout(folder):
    """A git repository that holds the working tree as it stands."""
    for name in LAYERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "test", cwd=folder)
    return folder


def build_wheel(checkout, folder):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, checkout)
    return next(folder.glob("*.whl"))


def install(source, folder):
    """Make an environment with Moot from `source`, and return its `bin`."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    python = folder / "bin/python"
    # Dependencies are borrowed. A folder named in a .pth file lends its packages but not its editable Moot.
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (folder / "bin/monty").symlink_to(Path(sysconfig.get_path("scripts"), "monty"))  # The sandbox's program.
    run(python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", source)
    assert str(folder) in run(python, "-c", "import moot.cluster; print(moot.cluster.__file__)", cwd=folder)
    return python.parent
