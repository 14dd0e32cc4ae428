"""`moot import`."""

import json
from typing import Annotated

from cyclopts import Parameter

from .stages import Out


def import_(
    file: Annotated[str, Parameter(help="A file from `moot export`, or one of the Latent Agents paper's.")],
    /,
    *,
    out: Out,
) -> None:
    """Start a run from debates made elsewhere."""
    from ...runtime.store.imports import import_debates

    print(json.dumps(import_debates(file, out), indent=2))
