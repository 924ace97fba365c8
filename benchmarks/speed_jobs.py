"""The speed benchmark's jobs other than ``segment``. Each time is of a whole job, a new process's start included."""

import shutil
from collections.abc import Callable
from pathlib import Path

import SimpleITK as sitk
import trimesh
from timing import COMMAND, call, run_bundle, seconds

import baggage_seg
from baggage_seg.data.prepare import Preparation
from baggage_seg.engines.model_writer import start_bundle
from baggage_seg.engines.workflow import bundle_folder
from baggage_seg.pipeline.batch import Batch
from baggage_seg.pipeline.belt import Belt
from baggage_seg.pipeline.classifier import ClassifierPlan
from baggage_seg.pipeline.evaluation import evaluate
from baggage_seg.pipeline.model_folder import SHIPPED
from baggage_seg.pipeline.naming import NAMER_FOLDER
from baggage_seg.pipeline.predictions import classify_files
from baggage_seg.pipeline.preparation import prepare_with_sheets

Ways = dict[str, Callable[[Path], object]]
"""By interface, a job that writes into the new folder that it is given."""
MESHES, ON_CPU = 100, ("--device", "cpu")


def _preparing(data: Path) -> Ways:
    def compressed_copy(out: Path) -> None:
        out.mkdir()
        for path in data.glob("*/*.mha"):
            sitk.WriteImage(sitk.ReadImage(path), out / path.name, useCompression=True)

    return {
        "python": lambda out: prepare_with_sheets(data, out, Preparation()),
        "command": lambda out: call(*COMMAND, "prepare", data, "--out", out),
        "peer": compressed_copy,
    }


def _watching(scans: Path, model: Path) -> Ways:
    def read_and_write(out: Path) -> None:
        out.mkdir()
        for path in scans.iterdir():
            sitk.WriteImage(sitk.Image(sitk.ReadImage(path).GetSize(), sitk.sitkUInt8), out / path.name)

    return {
        "python": lambda out: list(Belt(Batch(baggage_seg.load(model, device="cpu")), scans, out, until_idle=True)),
        "command": lambda out: call(*COMMAND, "watch", scans, "--model", model, "--out", out, "--until-idle", *ON_CPU),
        "peer": read_and_write,
    }


def _evaluating(masks: Path, labels: Path) -> Ways:
    def overlap_and_objects(_: Path) -> None:
        for path in labels.iterdir():
            pair = sitk.ReadImage(masks / f"{path.stem}_mask.mha"), sitk.ReadImage(path)
            sitk.LabelOverlapMeasuresImageFilter().Execute(*pair)
            for image in pair:
                sitk.ConnectedComponent(image, True)

    return {
        "python": lambda out: evaluate(masks, labels, worst=0, out=out),
        "command": lambda out: call(*COMMAND, "evaluate", masks, labels, "--out", out, "--worst", 0),
        "peer": overlap_and_objects,
    }


def _classifying(folder: Path) -> Ways:
    model, meshes, plan = folder / "model", folder / "meshes", ClassifierPlan.of(SHIPPED / NAMER_FOLDER)
    start_bundle(model, bundle_folder("wide_resnet"), plan)
    shutil.copytree(SHIPPED / NAMER_FOLDER, model, dirs_exist_ok=True)
    meshes.mkdir()
    for number in range(MESHES):
        trimesh.creation.torus(1, 0.2 + 0.5 * number / MESHES).export(meshes / f"{number}.stl")

    def voxelise(_: Path) -> None:
        for mesh in map(trimesh.load_mesh, meshes.iterdir()):
            mesh.voxelized(mesh.extents.max() / plan.grid).fill()

    return {
        "python": lambda out: classify_files(baggage_seg.load_classifier(model, device="cpu"), [meshes], out),
        "command": lambda out: call(*COMMAND, "classify", meshes, "--model", model, "--out", out, *ON_CPU),
        "bundle": lambda out: run_bundle(model, meshes, out),
        "peer": voxelise,
    }


def time_jobs(data: Path, model: Path, scratch: Path) -> dict[str, dict[str, float]]:
    """``data`` holds images/ and labels/."""
    jobs = {
        "prepare": _preparing(data),
        "watch": _watching(data / "images", model),
        "evaluate": _evaluating(scratch / "watch_python", data / "labels"),
        "classify": _classifying(scratch / "shapes"),
    }
    return {
        job: {way: seconds(lambda run=run, out=scratch / f"{job}_{way}": run(out)) for way, run in ways.items()}
        for job, ways in jobs.items()
    }
