"""The studies that a report makes from a run's sample of debates. One that does not apply is left out.

Each section is the values that its part of the template shows.
"""

from collections.abc import Iterator, Sequence

from ...agents.debate.trace import Trace
from ...agents.errors import InputError
from ...runtime.store.run import Run
from ..fingerprint.corpus import Corpus, Text, at_most
from ..fingerprint.phrases import give_aways
from ..fingerprint.validation import cross_validate
from ..plots import team_figure
from ..replies import first_replies
from ..sweep.display import meaning, sweep_figure, sweep_table
from ..sweep.results import sweep_from_json
from ..team.arms import conditions_of
from ..team.study import study_replies, team_study
from ..team.text import describe
from .charts import inline

_RESAMPLES = 200
_TEXTS = 600


def sweep_sections(run: Run) -> Iterator[dict[str, object]]:
    for name in ("sweep/recovery.json", "sweep/suppression.json"):
        if run.exists(name):
            found = sweep_from_json(run.read_json(name))
            yield {
                "meaning": meaning(found),
                "chart": inline(sweep_figure(found)),
                "table": sweep_table(found),
            }


def team_section(run: Run, traces: Sequence[Trace]) -> dict[str, object] | None:
    if any(trace.problem.checker for trace in traces):  # It marks only verdicts, and no agent's answer.
        return None
    whole = bool(conditions_of(run.url))
    if not whole and not any(trace.rounds and len(trace.rounds[0]) > 1 for trace in traces):
        return None
    try:
        if whole:
            found = team_study(run.url, resamples=_RESAMPLES)
        else:
            found = study_replies(first_replies(traces), run.url, resamples=_RESAMPLES)
    except InputError:
        return None
    return {"chart": inline(team_figure(found)), "blocks": list(describe(found)), "whole": whole}


def fingerprint_section(traces: Sequence[Trace]) -> dict[str, object] | None:
    """By model where there are several, and otherwise by persona."""
    turns = [
        (t.problem, turn) for t in traces for first in t.rounds[:1] for turn in first if turn.text.strip()
    ]
    by = "model" if len({turn.model for _, turn in turns}) > 1 else "persona"
    texts = at_most([Text(problem, getattr(turn, by), turn.text) for problem, turn in turns], _TEXTS)
    try:
        corpus = Corpus.of(texts)
    except InputError:
        return None
    found = {"by": by, "texts": len(texts), "chance": 1 / len(corpus.authors)}
    return found | {"macro_f1": cross_validate(corpus).macro_f1, "phrases": give_aways(corpus)}
