"""Find and outline firearms in baggage CT."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

    from baggage_seg.pipeline import Model
    from baggage_seg.pipeline.classifier import Classifier

__version__ = "0.7.0"


def load(
    model: str | PathLike[str],
    *others: str | PathLike[str],
    device: str | None = None,
    mirror: bool = False,
    min_confidence: float | None = None,
    detection_rate: float | None = None,
    boxes: str | PathLike[str] | None = None,
    names: str | PathLike[str] | None = None,
) -> Model:
    """Open a trained model's folder, or with ``"demo"`` the shipped model. No code in the folder is run.

    Args:
        others: More models, to be averaged with the first.
        mirror: Average over four mirror images of each scan.
        min_confidence: Erase the objects below this, in place of the model's own limit.
        detection_rate: Take the limit that detected this share of the validation objects.
        boxes: An ``onet_box`` model. Windows are then visited only in and from its boxes.
        names: A classifier that names the objects, in place of the one in the model's ``namer`` folder.
    """
    from baggage_seg.pipeline import Model  # late: torch takes seconds to import

    return Model.load(
        model,
        *others,
        device=device,
        mirror=mirror,
        min_confidence=min_confidence,
        detection_rate=detection_rate,
        boxes=boxes,
        names=names,
    )


def load_classifier(
    model: str | PathLike[str],
    *others: str | PathLike[str],
    snapshots: bool = False,
    votes: int | None = None,
    device: str | None = None,
) -> Classifier:
    """Open a folder that ``train --bundle wide_resnet`` wrote. No code in the folder is run.

    Args:
        others: More models, to be averaged with the first.
        snapshots: Average each model's snapshots, in place of its kept weights.
        votes: The poses in which each shape is seen, in place of the model's own number.
    """
    from baggage_seg.pipeline.classifier import Classifier

    return Classifier.load(model, *others, snapshots=snapshots, votes=votes, device=device)
