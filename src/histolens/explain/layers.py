"""Choosing a network's layers, and pooling their activations."""

from collections.abc import Sequence
from fnmatch import filter as matching

import numpy as np
import torch
from torch import Tensor, nn

from histolens.errors import InputError, nearest

_DEFAULT_COUNT = 4


def resolve_layers(network: nn.Module, patterns: Sequence[str] | str | None) -> list[str]:
    """Names as in ``named_modules()``, with wildcards. By default, four stages of a timm model."""
    known = [name for name, _ in network.named_modules(remove_duplicate=False) if name]
    if patterns is None:
        stages = [stage["module"] for stage in getattr(network, "feature_info", [])]
        patterns = [name for name in stages if name in known]
        if not patterns:
            children = ", ".join(name for name, _ in network.named_children())
            raise InputError(f"Name the layers to analyse. The model's top level is: {children}.")
        if len(patterns) > _DEFAULT_COUNT:
            picks = np.ceil(np.linspace(0, len(patterns), _DEFAULT_COUNT + 1)[1:]).astype(int)
            patterns = [patterns[pick - 1] for pick in picks]
    layers = []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        if not (found := matching(known, pattern)):
            raise InputError(
                f"The model has no layer {pattern!r}. The nearest are {nearest(pattern, known)}."
            )
        layers += found
    if not layers:
        raise InputError("Name at least one layer to analyse.")
    return list(dict.fromkeys(layers))


def pool(values: Tensor, *, total: bool = False) -> Tensor:
    """Average each channel over space, giving (N, features).

    A gradient takes the `total` instead, because a pooled direction shifts every position alike.
    Of (N, tokens, channels), the first token stays apart: in a ViT it alone reaches the head.
    """
    reduce = torch.sum if total else torch.mean
    if values.ndim == 3 and values.shape[1] > 1:
        return torch.cat([values[:, 0].float(), reduce(values[:, 1:].float(), dim=1)], dim=1)
    if values.ndim > 3:
        return reduce(values.float(), dim=tuple(range(2, values.ndim)))
    return values.float().reshape(len(values), -1)


def unpool(vector: Tensor, shape: Sequence[int]) -> Tensor:
    """A pooled or flattened direction as a change to one activation of this shape."""
    if vector.numel() == np.prod(shape):
        return vector.view(*shape)
    if len(shape) == 2:
        first, others = vector.view(2, 1, -1)
        return torch.cat([first, others.expand(shape[0] - 1, -1)])
    return vector.view(-1, *[1] * (len(shape) - 1)).expand(*shape)
