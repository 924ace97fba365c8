"""Commands that write datasets."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from baggage_seg.cli.options import Groups, Seed, UnlabelledClean


def simulate(
    out: Annotated[Path, Option(help="Gets images/ and labels/.")],
    count: Annotated[int, Option(min=1, help="Bags; every fourth is clean. One takes 328 MB at full size.")] = 8,
    seed: Seed = 0,
    size: Annotated[tuple[int, int, int], Option(metavar="X Y Z", help="Voxels of 1 mm.")] = (616, 416, 640),
    meshes: Annotated[
        Path | None, Option(metavar="DIR", help="Your own objects: threats/ and harmless/ with meshes in millimetres.")
    ] = None,
    random_scanners: Annotated[
        bool, Option("--random-scanners", help="Give each bag another voxel size, gain, noise and saturation.")
    ] = False,
) -> None:
    """Write made-up bags with exact labels."""
    from baggage_seg.data.scanner_range import ScannerRange
    from baggage_seg.simulate import write_bags

    write_bags(
        out,
        count=count,
        seed=seed,
        shape=size[::-1],
        meshes=meshes,
        scanners=ScannerRange() if random_scanners else None,
    )
    print(f"Wrote {count} simulated bags to {out}")


def prepare(
    raw: Annotated[Path, Argument(help="A folder of scans and labels, or a CSV or JSON list of them.")],
    out: Annotated[Path, Option(help="The folder for the prepared dataset.")],
    groups: Groups = None,
    unlabelled_clean: UnlabelledClean = False,
    validation: Annotated[float, Option(min=0.001, max=0.9, help="Share of cases that choose the weights.")] = 0.1,
    test: Annotated[float, Option(min=0, max=0.9, help="Share of cases that only score the finished model.")] = 0.1,
    seed: Seed = 0,
) -> None:
    """Check, split, plan and store a dataset for training."""
    from baggage_seg import ranks
    from baggage_seg.data.prepare import Preparation
    from baggage_seg.pipeline.preparation import prepare_with_sheets

    ranks.join()
    options = Preparation(unlabelled_clean, groups, validation, test, seed)
    store = prepare_with_sheets(raw, out, options)
    if not ranks.is_first():
        return
    print("Cases:", ", ".join(f"{len(names)} {split}" for split, names in store.index.splits.items()))
    for entry, count in zip(store.plan.classes, store.index.class_counts, strict=True):
        by_split = ", ".join(f"{number} {split}" for split, number in count.cases.items())
        totals = f"{sum(count.cases.values())} of {len(store.index.shapes)} cases ({by_split}), {count.voxels:,} voxels"
        print(f"Class {entry.values[0]}, {entry.name!r}: {totals}")
    print(f"Look over {out / 'contact_sheet_01.png'} and {out / 'plan.json'}, then train on {out}")
