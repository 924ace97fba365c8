"""Between the arrays that our transforms work on and the tensors that MONAI passes."""

from typing import Any

import numpy as np
import torch


def voxels_of(value: Any) -> Any:
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value


def like(original: Any, array: np.ndarray | torch.Tensor) -> Any:
    if hasattr(original, "copy_meta_from"):  # a MetaTensor
        return type(original)(torch.as_tensor(array)).copy_meta_from(original)
    return torch.as_tensor(array) if isinstance(original, torch.Tensor) else array
