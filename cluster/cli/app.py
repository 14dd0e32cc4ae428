"""The `moot` command, which is also the entry point of a Ray job."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from ...agents.errors import InputError, MootError
from ...runtime.shortages import shortage
from ..pipeline.table import STAGES
from . import agree, ask, compare, doctor, export, fingerprint, grade, import_, serve, stages, status, team

app = App(
    name="moot",
    help="Run debates between language-model agents, train one model to carry them, and serve it.",
    version=lambda: version("moot"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(stages.stage_command(None), name="run", sort_key=0)
for order, stage in enumerate(STAGES, 1):
    app.command(stages.stage_command(stage), name=stage, sort_key=order)
for command in (
    ask.ask,
    doctor.doctor,
    export.export,
    import_.import_,
    grade.grade,
    serve.serve,
    team.team,
    fingerprint.fingerprint,
    agree.agree,
    compare.compare,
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
        return _report(error)
    except KeyboardInterrupt:
        return _fail("Stopped. Finished work is saved, and the same command resumes.", 130)
    except BrokenPipeError:  # `moot export DIR | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if os.environ.get("MOOT_DEBUG") or not (explained := _explained(error)):
            raise
        return _report(explained)
    return 0


def _explained(error: Exception) -> MootError | None:
    """What the machine refused. Anything else is a fault of Moot's, and keeps its traceback."""
    if explained := shortage(error):
        return explained
    if isinstance(error, OSError):
        return (InputError if isinstance(error, PermissionError | NotADirectoryError) else MootError)(error)
    return None


def _report(error: MootError) -> int:
    return _fail(str(error), 2 if isinstance(error, InputError) else 1)


def _fail(message: str, code: int) -> int:
    print(f"moot: {message}", file=sys.stderr)
    return code
