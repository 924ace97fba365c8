"""Run a packaged bundle's own training config, so that the command, Python and MONAI train the same way."""

import logging
from collections import UserString
from importlib import resources
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from baggage_seg import ranks
from baggage_seg.engines.run import FROM_SCRATCH
from baggage_seg.errors import InputError, input_error_behind
from baggage_seg.pipeline.model_folder import named_folder


def bundle_folder(name: str) -> Path:
    bundles = {
        path.parent.name: path.parent for path in Path(str(resources.files("baggage_seg.bundles"))).glob("*/configs")
    }
    if name not in bundles:
        raise InputError(f"bundle {name}", "does not exist", f"Choose from {', '.join(sorted(bundles))}")
    return bundles[name]


def train(
    data: str | Path | None,
    out: str | Path | None = None,
    *,
    bundle: str = "hilo_cnn",
    paper: bool = False,
    groups: str | None = None,
    init_from: str | Path | None = None,
    **settings: Any,
) -> Path:
    """Train on a raw or prepared dataset, or on simulated bags if ``data`` is None. Returns the model's folder.

    ``settings`` override the bundle's, such as ``minutes=15``. ``paper`` adds its ``paper.json``. With ``folds`` and
    no ``fold``, all are trained in turn and share the minutes. An unfinished run in the folder is carried on.
    ``init_from`` is a model to start from. With ``"none"``, the weights start at random.
    """
    configs = bundle_folder(bundle) / "configs"
    if "" in (data, out):
        raise InputError("train", "was given an empty path", "Name the folder")
    # MONAI would evaluate a plain string that starts with $, @ or %.
    settings |= {"dataset_dir": data and Path(data), "output_dir": out and Path(out)}
    settings |= {"groups": UserString(groups)} if groups else {}
    settings |= {"init_from": init_from if init_from == FROM_SCRATCH else named_folder(init_from)} if init_from else {}
    names = ["train.json", *["paper.json"] * paper, *["distributed.json"] * ranks.launched()]
    files, folds = [str(configs / name) for name in names], settings.get("folds")
    if not isinstance(folds, int) or folds < 2 or settings.get("fold") is not None:
        return _run(files, settings)
    if minutes := settings.get("minutes"):
        settings["minutes"] = minutes / folds
    for fold in range(folds):
        folder = _run(files, settings | {"fold": fold}, unless_done=True)
        settings.pop("started", None)
    return folder.parent


def _run(files: list[str], settings: dict[str, Any], *, unless_done: bool = False) -> Path:
    logging.getLogger(ConfigWorkflow.__module__).setLevel(logging.ERROR)  # it warns that logging is left as it is
    workflow = ConfigWorkflow(files, workflow_type="train", logging_file=False, **settings)
    try:
        workflow.initialize()
        job = workflow.parser.get_parsed_content("job")
        try:
            if unless_done and job.is_done():
                job.finish()  # it may be the last that the set of folds lacked
            else:
                workflow.run()
        finally:
            workflow.finalize()
    except Exception as error:
        if problem := input_error_behind(error):
            raise problem from None
        raise
    return job.folder
