"""Images that are already in memory, to volumes and back."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from baggage_seg.errors import InputError
from baggage_seg.io.checks import checked_array_size, checked_values
from baggage_seg.io.convert_itk import BorrowedArray, borrow_simpleitk_array, build_itk_grid
from baggage_seg.io.geometry import RAS_TO_LPS, grid_from_ras
from baggage_seg.io.modality import find_modality
from baggage_seg.io.read import read_volume
from baggage_seg.io.volume import Grid, Volume


def as_volume(source: Any, *, spacing: Sequence[float] | None = None) -> Volume:
    """A checked volume from a path, array, tensor, ``MetaTensor``, SimpleITK or ITK image, sharing its memory.

    Arrays and plain tensors are (z, y, x); a ``MetaTensor`` is (x, y, z), as MONAI loads it.
    ``spacing``, (x, y, z) in millimetres, replaces the source's own.
    """
    if isinstance(source, str | os.PathLike):
        volume = read_volume(os.fspath(source))
    elif isinstance(source, Volume):
        volume = replace(source, array=checked_values("the Volume", source.array))
    else:
        name = f"the {type(source).__name__}"
        array, grid = _unpack(name, source)
        volume = Volume(checked_values(name, array.reshape(grid.shape)), grid, modality=_get_modality(source))
    if spacing is None:
        return volume
    steps = np.asarray(spacing)
    if steps.shape != (3,) or steps.dtype.kind not in "iuf" or not (np.isfinite(steps) & (steps > 0)).all():
        raise InputError(f"spacing {spacing}", "is not three positive numbers", "Give (x, y, z) in millimetres")
    return replace(volume, grid=replace(volume.grid, spacing=tuple(map(float, steps)), has_spacing=True))


def image_like(source: Any, volume: Volume) -> Any:
    """The volume's voxels as the kind of object that ``source`` is, with its geometry and axis order."""
    array = volume.array
    if isinstance(source, Volume):
        return volume
    if _is(source, "torch", "Tensor"):
        import torch

        tensor = torch.from_numpy(np.require(array, requirements=["C", "W"])).to(source.device)
        if not _is(source, "monai.data", "MetaTensor"):
            return tensor.reshape(source.shape)
        from monai.data import MetaTensor

        result = MetaTensor(tensor.permute(2, 1, 0).reshape(source.shape))
        return result.copy_meta_from(source)
    if _is(source, "SimpleITK", "Image"):
        import SimpleITK as sitk

        image = sitk.GetImageFromArray(array.reshape(source.GetSize()[::-1]), isVector=False)
        image.CopyInformation(source)
        return image
    if _is_itk(source):
        import itk

        image = itk.image_from_array(np.ascontiguousarray(array))
        image.SetSpacing(source.GetSpacing())
        image.SetDirection(source.GetDirection())
        image.SetOrigin(_itk_origin(source))
        return image
    return array.reshape(source.shape) if isinstance(source, np.ndarray) else array


def _unpack(name: str, source: Any) -> tuple[np.ndarray, Grid]:
    if _is(source, "monai.data", "MetaTensor"):
        array = _tensor_values(source.as_tensor())
        size = checked_array_size(name, array.shape)[::-1]
        affine = source.affine.cpu().numpy().reshape(4, 4)
        if source.meta.get("space") == "LPS":
            affine = RAS_TO_LPS @ affine
        return array.reshape(size).T, grid_from_ras(name, size, affine)
    if _is(source, "SimpleITK", "Image"):
        grid = _itk_grid(name, source, source.GetSize(), source.GetDirection(), source.GetOrigin())
        return borrow_simpleitk_array(source), grid
    if _is_itk(source):
        import itk

        array = np.asarray(BorrowedArray(itk.array_view_from_image(source), source))
        direction = itk.array_from_matrix(source.GetDirection())
        size = tuple(source.GetBufferedRegion().GetSize())
        return array, _itk_grid(name, source, size, direction, _itk_origin(source))
    if _is(source, "torch", "Tensor"):
        source = _tensor_values(source)
    if not isinstance(source, np.ndarray):
        raise InputError(name, "is not a scan", "Give a path, array, tensor, MetaTensor, SimpleITK or ITK image")
    return np.asarray(source), Grid(checked_array_size(name, source.shape), has_spacing=False)


def _itk_grid(name: str, image: Any, size: Sequence[int], direction: Any, origin: Sequence[float]) -> Grid:
    return build_itk_grid(name, image.GetNumberOfComponentsPerPixel(), size, image.GetSpacing(), direction, origin)


def _get_modality(source: Any) -> str | None:
    if _is(source, "monai.data", "MetaTensor"):
        return find_modality({str(key): value for key, value in source.meta.items() if isinstance(value, str)})
    if _is(source, "SimpleITK", "Image"):
        return find_modality({key: source.GetMetaData(key) for key in source.GetMetaDataKeys()})
    return None


def _itk_origin(image: Any) -> tuple[float, ...]:
    """Where the first voxel lies. A cropped ITK image does not start at index 0."""
    return tuple(image.TransformIndexToPhysicalPoint(image.GetBufferedRegion().GetIndex()))


def _tensor_values(tensor: Any) -> np.ndarray:
    import torch

    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _is(source: Any, module: str, kind: str) -> bool:
    """``isinstance`` that imports nothing: no object comes from a library that is not loaded."""
    return isinstance(source, getattr(sys.modules.get(module), kind, ()))


def _is_itk(source: Any) -> bool:
    return type(source).__name__.startswith(("itkImage", "itkVectorImage"))
