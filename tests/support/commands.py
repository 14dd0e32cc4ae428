"""The command line in this process, against a simulated server."""

from moot.cluster.cli import main


def moot(command, server, out, *flags, **settings):
    sets = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    return main(
        [*command.split(), "--model", "m", "--url", server.url, "--out", str(out), *map(str, flags), *sets]
    )
