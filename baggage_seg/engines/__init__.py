"""The parts that the bundles' configs put together, on MONAI's Ignite engines."""

from baggage_seg.data.batches import QueuedBatches
from baggage_seg.data.instance_crops import InstanceCropSampler
from baggage_seg.data.shape_batches import ShapeBatches
from baggage_seg.engines.averaging_ranks import AverageRanks
from baggage_seg.engines.cascade_step import CascadeInferer, CascadeLoss, PrepareCascade
from baggage_seg.engines.checkpoints import Checkpoints
from baggage_seg.engines.classifier_writer import ClassifierWriter
from baggage_seg.engines.classifying import ClassifyEvaluator, classifying_run
from baggage_seg.engines.evaluators import PyramidEvaluator, WholeScanEvaluator, occupancy_evaluator
from baggage_seg.engines.hardness import MineHardObjects, ReportLosses
from baggage_seg.engines.inference import SegmentEvaluator, inference_run
from baggage_seg.engines.model_writer import ModelWriter
from baggage_seg.engines.muon import Muon
from baggage_seg.engines.overrides import check_overrides, own_root
from baggage_seg.engines.progress import Progress
from baggage_seg.engines.recipe import (
    default_batch_size,
    default_hilo_onet,
    default_network,
    default_onet,
    default_parts,
    default_sampler,
    default_workers,
    paper_onet,
)
from baggage_seg.engines.schedule import Schedule
from baggage_seg.engines.shape_evaluator import ShapeEvaluator
from baggage_seg.engines.shape_recipe import Plateau, Snapshots, default_classifier, paper_classifier
from baggage_seg.engines.shape_run import ShapeRun
from baggage_seg.engines.split_step import SplitStep
from baggage_seg.engines.stages import EntropyLoss, PrepareStages, StagesInferer, StagesLoss
from baggage_seg.engines.training_run import TrainingRun
from baggage_seg.engines.validation import KeepBest
from baggage_seg.engines.workflow import train
from baggage_seg.pipeline import planned_inferer
from baggage_seg.pipeline.scan_stream import ScanStream

__all__ = [
    "AverageRanks",
    "CascadeInferer",
    "CascadeLoss",
    "Checkpoints",
    "ClassifierWriter",
    "ClassifyEvaluator",
    "EntropyLoss",
    "InstanceCropSampler",
    "KeepBest",
    "MineHardObjects",
    "ModelWriter",
    "Muon",
    "Plateau",
    "PrepareCascade",
    "PrepareStages",
    "Progress",
    "PyramidEvaluator",
    "QueuedBatches",
    "ReportLosses",
    "ScanStream",
    "Schedule",
    "SegmentEvaluator",
    "ShapeBatches",
    "ShapeEvaluator",
    "ShapeRun",
    "Snapshots",
    "SplitStep",
    "StagesInferer",
    "StagesLoss",
    "TrainingRun",
    "WholeScanEvaluator",
    "check_overrides",
    "classifying_run",
    "default_batch_size",
    "default_classifier",
    "default_hilo_onet",
    "default_network",
    "default_onet",
    "default_parts",
    "default_sampler",
    "default_workers",
    "inference_run",
    "occupancy_evaluator",
    "own_root",
    "paper_classifier",
    "paper_onet",
    "planned_inferer",
    "train",
]
