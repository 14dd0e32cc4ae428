"""`moot fingerprint`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators


def fingerprint(
    source: Annotated[str, Parameter(name="FILE_OR_DIR", help="A reply table or a run folder.")],
    /,
    *,
    as_json: Annotated[bool, Parameter(name="--json", help="Print every figure as JSON.")] = False,
    by: Annotated[Literal["model", "persona"], Parameter(help="What counts as a text's author.")] = "model",
    unknown: Annotated[
        list[str] | None, Parameter(help="An author to merge into the class `unknown`. May be repeated.")
    ] = None,
    held_out: Annotated[
        str | None, Parameter(help="Further replies to test on, or a share of the questions, such as 0.2.")
    ] = None,
    save: Annotated[Path | None, Parameter(help="Save the classifier in this safetensors file.")] = None,
    apply: Annotated[
        Path | None, Parameter(help="Attribute each reply with this saved classifier, as JSON Lines.")
    ] = None,
    audit: Annotated[bool, Parameter(help="Compare raw, name-hidden and rewritten text.")] = False,
    bias: Annotated[
        list[str] | None,
        Parameter(
            help="A run like the anonymous DIR but with names shown, for identity bias. May be repeated."
        ),
    ] = None,
    limit: Annotated[
        int, Parameter(help="Study about this many texts at most.", validator=validators.Number(gt=0))
    ] = 10_000,
    seed: Annotated[int, Parameter(help="Seeds the folds.", validator=validators.Number(gte=0))] = 0,
) -> None:
    """Say how well a text's style gives away the model or persona that wrote it."""
    from ...agents.errors import InputError
    from ...studies.fingerprint import text
    from ...studies.fingerprint.audit import audit_anonymity
    from ...studies.fingerprint.classifier import Classifier
    from ...studies.fingerprint.study import attribute_replies, study_fingerprints
    from ..terminal import results

    jobs = {
        "--audit": audit,
        "--bias": bias,
        "--apply": apply,
        "--unknown, --held-out or --save": unknown or held_out or save,
    }
    if len(asked := [flag for flag, given in jobs.items() if given]) > 1:
        raise InputError(f"{asked[0]} does not go with {asked[1]}: run them one at a time.")
    if apply:
        for row in attribute_replies(source, Classifier.load(apply)):
            print(json.dumps(row, default=str))
        return
    if bias:
        from ...studies.fingerprint.bias import identity_bias

        blocks = text.describe_bias(found := identity_bias(source, *bias))
    elif audit:
        blocks = text.describe_audit(found := audit_anonymity(source, by, limit=limit, seed=seed))
    else:
        found = study_fingerprints(
            source,
            by,
            unknown=unknown or (),
            held_out=_share_or_source(held_out),
            save=save,
            limit=limit,
            seed=seed,
        )
        blocks = text.describe(found)
    if as_json:
        print(json.dumps(found, indent=2, allow_nan=False))
        return
    for block in blocks:
        results.print(block, soft_wrap=False)
        results.print()


def _share_or_source(value: str | None) -> str | float | None:
    try:
        return float(value) if value and not Path(value).exists() else value
    except ValueError:
        return value
