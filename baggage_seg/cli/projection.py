"""The command that makes new training bags from labelled ones."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from baggage_seg.cli.options import Groups, Seed, UnlabelledClean


def project(
    raw: Annotated[Path, Argument(help="A folder of scans and labels, or a CSV or JSON list of them.")],
    out: Annotated[Path, Option(help="Gets images/, labels/ and cases.csv.")],
    count: Annotated[int, Option(min=1, help="New bags; every fourth gets only harmless objects.")] = 32,
    model: Annotated[str | None, Option(help="Prefer the harmless objects that fool this model.")] = None,
    groups: Groups = None,
    unlabelled_clean: UnlabelledClean = False,
    seed: Seed = 0,
) -> None:
    """Cut threats and harmless objects out of labelled scans, and put them into other bags."""
    from baggage_seg import load
    from baggage_seg.data.prepare import Preparation
    from baggage_seg.pipeline.projected_dataset import project_dataset

    options = Preparation(unlabelled_clean, groups, seed=seed)
    fooled = load(model, min_confidence=0) if model else None
    cases = project_dataset(raw, out, count=count, options=options, model=fooled)
    print(f"Wrote {count} bags. {cases} lists them with the old scans, as a dataset to train on")
