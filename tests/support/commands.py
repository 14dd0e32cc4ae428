"""The command line: in this process against a simulated server, or in a light one of its own."""

import subprocess
import sys

from moot.cluster.cli.app import main

LIGHT = """
import sys
from moot.cluster.cli import main
sys.exit(main(sys.argv[1:]) or "ray" in sys.modules or "torch" in sys.modules)
"""


def moot(command, server, out, *flags, **settings):
    sets = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    return main(
        [*command.split(), "--model", "m", "--url", server.url, "--out", str(out), *map(str, flags), *sets]
    )


def without_ray_or_torch(*arguments, timeout=200):
    """What a command prints. It fails if the command loads either."""
    return subprocess.check_output([sys.executable, "-c", LIGHT, *arguments], text=True, timeout=timeout)
