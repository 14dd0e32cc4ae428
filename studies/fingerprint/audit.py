"""Whether a panel is anonymous: attribution of raw, name-hidden and rewritten text, retrained on each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from ...agents.anonymity.anonymizer import faithful, find_rewrite, passed_on
from ...agents.anonymity.mentions import redactor
from ...agents.debate.prompts import quote
from ...agents.debate.trace import Turn
from ...agents.grading import read_answer
from ...agents.tasks import cells
from ...agents.tasks.tables import table_format
from ..json_form import returning_json
from ..replies import read_replies
from ..stats import Statistic
from .corpus import LIMIT, By, Corpus, Text, at_most, author_of
from .results import AnonymityAudit, AuditLevel
from .validation import cross_validate

_NEAR_CHANCE = 0.1
"""Text is called anonymous when even the top of its interval is within this much of chance."""
_FEWEST_QUESTIONS = 30
"""With fewer, a classifier may fail for want of examples, and that proves nothing."""


@dataclass(frozen=True, slots=True)
class _Spoken(Text):
    turn: Turn
    rewrite: Turn | None


def anonymity_audit(
    source: str | Path, by: By = "model", *, limit: int = LIMIT, seed: int = 0
) -> AnonymityAudit:
    """Where some texts were rewritten, only those are studied, so that the levels can be compared."""
    spoken = list(_from_table(str(source), by) if table_format(str(source)) else _from_run(str(source), by))
    redact = redactor((s.turn.model for s in spoken), (s.turn.persona or "" for s in spoken))
    spoken = at_most([s for s in spoken if s.rewrite] or spoken, limit)

    def hidden(s: _Spoken, text: str) -> Text:
        return replace(s, text=quote(redact(text, s.problem.text, s.turn.answer)))

    versions = {"raw": spoken, "hidden": [hidden(s, s.text) for s in spoken]}
    if rewrites := [(s, s.rewrite) for s in spoken if s.rewrite]:
        versions["rewritten"] = [hidden(s, passed_on(new, s.turn, s.problem)) for s, new in rewrites]
    f1 = {name: cross_validate(Corpus.of(texts, seed)).macro_f1 for name, texts in versions.items()}
    chance, questions = 1 / len({s.author for s in spoken}), len({s.question for s in spoken})
    levels = {
        name: AuditLevel(
            score, _anonymous(score, chance, questions), _margin_removed(f1["raw"], score, chance)
        )
        for name, score in f1.items()
    }
    checked = [faithful(new, s.turn, s.problem) for s, new in rewrites if s.problem.kind != "open"]
    bare = [replace(s, text=f"The answer is {s.turn.answer}.") for s in spoken]
    found = AnonymityAudit(
        by=by,
        texts=len(spoken),
        chance=chance,
        levels=levels,
        # No faithful rewrite can hide more than the answers themselves give away.
        answers_alone=cross_validate(Corpus.of(bare, seed)) if checked else None,
        answers_preserved=fmean(checked) if checked else None,
        rewrite_tokens=sum(new.prompt_tokens + new.completion_tokens for _, new in rewrites),
        verdict="",
    )
    return replace(found, verdict=_verdict(found))


audit_anonymity = returning_json(anonymity_audit)


def _anonymous(f1: Statistic, chance: float, questions: int) -> bool | None:
    if f1.low > chance:
        return False
    return True if f1.high <= chance + _NEAR_CHANCE and questions >= _FEWEST_QUESTIONS else None


def _margin_removed(raw: Statistic, level: Statistic, chance: float) -> float | None:
    if raw.low <= chance:
        return None
    return min(1.0, (raw.value - level.value) / (raw.value - chance))


def _verdict(found: AnonymityAudit) -> str:
    sentences = []
    for name, how in (("hidden", "With names hidden"), ("rewritten", "After rewriting")):
        if level := found.levels.get(name):
            outcome = {
                False: f"the panel is not anonymous: style still gives the {found.by} away",
                True: "the panel is anonymous to this classifier",
                None: "there are too few questions to say whether the panel is anonymous",
            }[level.anonymous]
            figures = f"macro F1 {level.macro_f1.value:.2f}, where chance is {found.chance:.2f}"
            sentences.append(f"{how}, {outcome} ({figures}).")
    if "rewritten" not in found.levels:
        sentences.append("No text was rewritten, so rewriting is untested.")
    elif found.answers_alone and found.answers_preserved is not None:
        sentences.append(f"{found.answers_preserved:.0%} of rewrites kept their answer.")
        if found.answers_preserved < 1:
            sentences.append(
                "The rest count as their bare answer, which hides style by losing the reasoning."
            )
        sentences.append(f"The answers alone give a macro F1 of {found.answers_alone.macro_f1.value:.2f}.")
    return " ".join(sentences)


def _from_run(run: str, by: By) -> Iterator[_Spoken]:
    from ...runtime.store.exports import debates_of

    for trace in debates_of(run):
        for turn in trace.rounds[0] if trace.rounds else ():
            if turn.text.strip():
                yield _Spoken(
                    trace.problem, getattr(turn, by), turn.text, turn, find_rewrite(turn, trace.turns)
                )


def _from_table(path: str, by: By) -> Iterator[_Spoken]:
    for row, reply in read_replies(path, required=("id", by, "reply")):
        if reply.reply.strip():
            persona = cells.text(row.get("persona"), "persona")
            turn = Turn(1, "", reply.model, reply.reply, reply.answer, persona=persona)
            new = row.get("rewritten")
            rewrite = Turn(1, "", "", str(new), read_answer(str(new), reply.problem)) if new else None
            yield _Spoken(reply.problem, author_of(row, reply, by), reply.reply, turn, rewrite)
