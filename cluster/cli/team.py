"""`moot team`."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def team(
    source: Annotated[str, Parameter(name="FILE_OR_DIR", help="A reply table or a run folder.")],
    /,
    *more: Annotated[str, Parameter(help="Further ones, such as other models' replies to the same items.")],
    as_json: Annotated[bool, Parameter(name="--json", help="Print every figure as JSON.")] = False,
    margin: Annotated[float, Parameter(help="Points of accuracy to give up for a cheaper team.")] = 1.0,
    largest: Annotated[
        int | None, Parameter(help="The largest team. The default is 30, or the replies an item if more.")
    ] = None,
    ids: Annotated[Path | None, Parameter(help="A file of the ids to study, one a line.")] = None,
    plot: Annotated[Path | None, Parameter(help="Draw the curves in this SVG, PNG or PDF file.")] = None,
) -> None:
    """Say how large a team is worth paying for."""
    from ...agents.errors import InputError
    from ...studies.json_form import to_json
    from ...studies.team.study import team_study
    from ...studies.team.text import describe
    from ..terminal import results

    try:
        wanted = set(map(str.strip, ids.read_text("utf-8-sig").splitlines())) if ids else None
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the ids in {ids}: {error}.") from None
    if plot:
        from ...studies.plots import check_picture

        check_picture(plot)
    found = team_study(source, *more, margin=margin, largest=largest, ids=wanted)
    if plot:
        from ...studies.plots import save, team_figure

        save(team_figure(found), plot)
    if as_json:
        print(json.dumps(to_json(found), indent=2, allow_nan=False))
        return
    for block in describe(found):
        results.print(block, soft_wrap=False)
        results.print()
