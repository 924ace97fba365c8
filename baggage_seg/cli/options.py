"""Options that several commands share."""

from typing import Annotated

from typer import Option

UnlabelledClean = Annotated[bool, Option("--unlabelled-clean", help="Take scans without a label as clean.")]
Groups = Annotated[
    str | None,
    Option(
        help="Keep groups, such as one weapon's scans, in one split: a regular expression over names, or a CSV file."
    ),
]
Seed = Annotated[int, Option(min=0, help="Seed of all random choices.")]
Device = Annotated[str | None, Option(help="cpu or cuda. The default is cuda where there is a GPU.")]
