"""The `moot` command, which is also the entry point of a Ray job."""

import errno
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from ..agents.errors import InputError, MootError
from .commands import agree, ask, export, fingerprint, grade, import_, serve, stages, status, team

app = App(
    name="moot",
    help="Run debates between language-model agents, train one model to carry them, and serve it.",
    version=lambda: version("moot"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app.command(stages.run, sort_key=0)
for order, stage in enumerate(stages.SUMMARIES, 1):
    app.command(stages.stage_command(stage), name=stage, sort_key=order)
for command in (
    ask.ask,
    export.export,
    import_.import_,
    grade.grade,
    serve.serve,
    team.team,
    fingerprint.fingerprint,
    agree.agree,
    status.status,
    status.report,
):
    app.command(command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 when all is done, 1 when some work failed and the rest is saved, and 2 for bad input."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(arguments, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        return 2
    except MootError as error:
        return _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        return _fail("Stopped. Finished work is saved, and the same command resumes.", 130)
    except BrokenPipeError:  # `moot export DIR | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        if os.environ.get("MOOT_DEBUG"):
            raise
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return _fail("The disk is full: free some space, and the same command resumes.", 1)
        return _fail(str(error), 2 if isinstance(error, PermissionError | NotADirectoryError) else 1)
    return 0


def _fail(message: str, code: int) -> int:
    print(f"moot: {message}", file=sys.stderr)
    return code
