"""Write a model as TorchScript and ONNX files, with what another program needs to use them."""

import io
import json
import logging
import warnings
import zipfile
from importlib import resources
from pathlib import Path
from typing import Any

import torch
from torch.export import Dim, ShapesCollection
from torch.utils import _pytree as pytree

from baggage_seg import __version__
from baggage_seg.data.plan import PLAN_FILE
from baggage_seg.errors import InputError
from baggage_seg.io import atomic_path, write_json
from baggage_seg.networks import frozen
from baggage_seg.networks.exportable import Free, Stage, stages_of
from baggage_seg.pipeline.classifier import ClassifierPlan
from baggage_seg.pipeline.folds import with_folds
from baggage_seg.pipeline.model_folder import is_classifier, is_model, named_folder, read_network, read_plan
from baggage_seg.pipeline.naming import NAMER_FOLDER
from baggage_seg.transforms.portraits import CLOSE, HEIGHT, WIDTH

MANIFEST_FILE, FORMAT, OPSET = "export.json", "baggage_seg export 1", 18
STAGES = ("model", "coarse", "fine", "judge", "grouping", "classifier", "fusion", "encoder", "decoder")


def export(model: str | Path, out: str | Path) -> list[Path]:
    """Returns the folders that were written: ``out``, or one in it for each fold, and one for a namer."""
    folders, written = [named_folder(name) for name in with_folds([model])], []
    for folder in folders:
        written.append(_export_one(folder, Path(out, folder.name if len(folders) > 1 else "")))
    if is_model(namer := named_folder(model) / NAMER_FOLDER):
        written.append(_export_one(namer, Path(out, NAMER_FOLDER)))
    return written


def _export_one(folder: Path, out: Path) -> Path:
    plan: Any = ClassifierPlan.of(folder) if is_classifier(folder) else read_plan(folder)
    network = frozen(read_network(folder, plan), "cpu")
    if isinstance(plan, ClassifierPlan):
        stages = stages_of(network, window=[plan.grid] * 3, levels=1, classes=len(plan.classes))
    else:
        sizes = {"window": plan.window, "levels": plan.levels, "classes": len(plan.classes)}
        stages = stages_of(network, portrait=(HEIGHT, WIDTH, CLOSE), **sizes)
    _check_free(out)
    files = {f"{name}{end}": data for name, stage in stages.items() for end, data in _converted(stage, folder).items()}
    files["README.md"] = (resources.files(__package__) / "export.md").read_bytes()
    manifest = {"format": FORMAT, "version": __version__, "network": plan.network.name, "opset": OPSET}
    write_json(manifest | {"stages": {}}, out / MANIFEST_FILE)  # marks the folder as ours, and as unfinished
    for old in (path for name in STAGES for path in (out / f"{name}.ts", out / f"{name}.onnx")):
        old.unlink(missing_ok=True)
    for name, data in files.items():
        with atomic_path(out / name) as temporary:
            temporary.write_bytes(data)
    plan.write(out / PLAN_FILE)
    write_json(manifest | {"stages": {name: _described(stage) for name, stage in stages.items()}}, out / MANIFEST_FILE)
    return out


def _check_free(out: Path) -> None:
    try:
        if json.loads((out / MANIFEST_FILE).read_bytes())["format"] == FORMAT and not is_model(out):
            return
    except OSError, ValueError, KeyError, TypeError:
        pass
    ours = (MANIFEST_FILE, PLAN_FILE, "README.md", *(f"{name}.{end}" for name in STAGES for end in ("ts", "onnx")))
    if taken := [name for name in ours if (out / name).exists()]:
        raise InputError(out, f"is no export of ours, but holds {taken[0]}", "Choose a new folder")


@torch.no_grad()
def _converted(stage: Stage, source: Path) -> dict[str, bytes]:
    """The trace is checked at another size."""
    inputs = stage.example(2)
    free = [
        {n: Dim.DYNAMIC for n, axis in enumerate(shape) if isinstance(axis, Free)} for shape in stage.inputs.values()
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of sizes that the trace takes as fixed, and that tracing is deprecated
        traced = torch.jit.trace(stage.module, inputs, check_trace=False)
        script = _saved_without_paths(traced)
        other = stage.example(1)
        pairs = zip(pytree.tree_leaves(traced(*other)), pytree.tree_leaves(stage.module(*other)), strict=True)
        if not all(torch.allclose(*pair, rtol=1e-3, atol=1e-3) for pair in pairs):
            raise InputError(source, "gives other answers when it is traced", "Please report this fault")
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the operators of absent libraries
        shapes = ShapesCollection()
        for tensor, axes in zip(inputs, free, strict=True):
            shapes[tensor] = axes
        program = torch.export.export(stage.module, inputs, dynamic_shapes=shapes.dynamic_shapes(stage.module, inputs))
        names: dict[str, Any] = {"input_names": list(stage.inputs), "output_names": list(stage.outputs)}
        graph: Any = torch.onnx.export(program, opset_version=OPSET, verbose=False, **names)
    for node in graph.model.graph.all_nodes():
        node.metadata_props.clear()  # they hold this machine's paths
    return {".ts": script, ".onnx": graph.model_proto.SerializeToString()}


def _saved_without_paths(traced: torch.jit.ScriptModule) -> bytes:
    """The archive's debugging records hold this machine's paths, and it loads without them."""
    torch.jit.save(traced, whole := io.BytesIO())
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(bare := io.BytesIO(), "w") as target:
        for entry in source.infolist():
            if not entry.filename.endswith(".debug_pkl"):
                target.writestr(entry.filename, source.read(entry))
    return bare.getvalue()


def _described(stage: Stage) -> dict[str, Any]:
    shapes = {name: [a._asdict() if isinstance(a, Free) else a for a in shape] for name, shape in stage.inputs.items()}
    return {"inputs": shapes, "output": stage.outputs[0], "outputs": list(stage.outputs)}
