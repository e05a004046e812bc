"""What the statistics need from the network, gathered in one pass over each set of inputs."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch

from histolens.errors import InputError
from histolens.explain.flat_rows import FlatRows, check_room
from histolens.explain.layers import pool
from histolens.explain.probe import Inputs, Probe

# Flattened activations above this go to disk; so do the gradients.
MEMORY_BYTES = 2**30


@dataclass(frozen=True)
class Recording:
    """`activations` and `gradients` are pooled. `flat` holds the gradients if they were taken, or
    else the activations, of the rows that were asked for."""

    logits: np.ndarray
    activations: dict[str, np.ndarray]
    gradients: dict[str, np.ndarray]
    flat: dict[str, FlatRows]


def record(
    probe: Probe,
    inputs: Inputs,
    task: str,
    flat_rows: np.ndarray,
    cleanup: ExitStack,
    gradients: bool = False,
) -> Recording:
    logits, flat, done = [], {}, 0
    activations, slopes = defaultdict(list), defaultdict(list)
    for found in probe.passes(inputs, task, gradients):
        whole = found.gradients if gradients else found.activations
        if not done and len(flat_rows):
            size = len(flat_rows) * sum(values[0].nbytes for values in whole.values())
            if spill := size > MEMORY_BYTES:
                check_room(size)
            for layer, values in whole.items():
                flat[layer] = FlatRows(len(flat_rows), values, spill)
                cleanup.callback(flat[layer].close)
        kept = flat_rows[(flat_rows >= done) & (flat_rows < done + len(found.logits))] - done
        for layer, values in found.activations.items():
            activations[layer].append(pool(values))
            if gradients:
                slopes[layer].append(pool(whole[layer], total=True))
            if len(kept):
                flat[layer].append(whole[layer] if len(kept) == len(values) else whole[layer][kept])
        logits.append(found.logits)
        done += len(found.logits)
    return Recording(
        _joined(logits, "The model's output"),
        {layer: _joined(parts, layer) for layer, parts in activations.items()},
        {layer: _joined(parts, f"The gradient at {layer}") for layer, parts in slopes.items()},
        flat,
    )


def _joined(parts: list[torch.Tensor], name: str) -> np.ndarray:
    values = torch.cat(parts).cpu().numpy()
    if not np.isfinite(values).all():
        raise InputError(f"{name} has NaN or infinite values. Check the inputs and the weights.")
    return values
