"""Fine-tuning a network with one logit."""

import logging
import math
from collections.abc import Iterator
from copy import deepcopy
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from histolens.cohorts.image_set import ImageSet
from histolens.errors import InputError
from histolens.models.augmentation import augment
from histolens.models.cnn import CnnClassifier
from histolens.models.hardware import autocast, keeping_freed_memory, uses_bfloat16
from histolens.models.networks import log_odds
from histolens.models.options import TrainingOptions
from histolens.progress import track

_WARM_UP_SHARE = 0.15

logger = logging.getLogger(__name__)


def fine_tune(
    classifier: CnnClassifier, patches: ImageSet, options: TrainingOptions
) -> pd.DataFrame:
    """Train in place, keep the epoch with the best validation accuracy, and return the history."""
    valid = patches.select(patches.table["split"] == "valid")
    labels = valid.table["label"].to_numpy()
    bfloat16 = uses_bfloat16(classifier.device, options.precision)
    history, best, best_weights = [], (-1.0, 0.0), {}
    for epoch, row in enumerate(train_epochs(classifier, patches, options), start=1):
        margins = classifier.logits(valid.images, bfloat16) * (2 * labels - 1)
        if not np.isfinite(margins).all():
            raise InputError("Training diverged. Lower training.learning_rate.")
        accuracy, loss = float(np.mean(margins > 0)), float(np.logaddexp(0, -margins).mean())
        history.append({"epoch": epoch, **row, "valid_loss": loss, "valid_accuracy": accuracy})
        logger.info("Epoch %d of %d: validation accuracy %.3f", epoch, options.epochs, accuracy)
        if (accuracy, -loss) > best:
            best, kept = (accuracy, -loss), epoch
            best_weights = deepcopy(classifier.network.state_dict())
    classifier.network.load_state_dict(best_weights)
    table = pd.DataFrame(history)
    return table.assign(kept=table["epoch"] == kept)


def train_epochs(
    classifier: CnnClassifier, patches: ImageSet, options: TrainingOptions
) -> Iterator[dict[str, float]]:
    """Yield the training loss and accuracy after each epoch, with the network in eval mode."""
    network, device = classifier.network, classifier.device
    rows = np.flatnonzero(patches.table["split"] == "train")
    labels = patches.table["label"].to_numpy(np.float32)
    # Batches of nearly equal size: a last batch of one would break batch normalisation.
    steps = max(1, len(rows) // options.batch_size)
    optimiser = _optimiser(network, options)
    schedule = LambdaLR(optimiser, partial(_rate_factor, options, steps * options.epochs))
    rng, generator = (
        np.random.default_rng(options.seed),
        torch.Generator().manual_seed(options.seed),
    )
    jitter = partial(augment, names=options.augmentations, generator=generator)
    bfloat16 = uses_bfloat16(device, options.precision)

    for epoch in range(1, options.epochs + 1):
        network.train()
        totals = torch.zeros(2, device=device)
        batches = np.array_split(rng.permutation(rows), steps)
        with keeping_freed_memory():
            for batch in track(batches, f"Epoch {epoch}", steps):
                inputs = classifier.preprocessing(patches.images[batch], device, jitter)
                truth = torch.from_numpy(labels[batch]).to(device)
                with autocast(device, bfloat16):
                    logits = log_odds(network(inputs), classifier.options.target)
                loss = binary_cross_entropy_with_logits(logits, truth)
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
                totals += torch.stack([loss.detach() * len(batch), ((logits > 0) == truth).sum()])
        network.eval()
        mean_loss, accuracy = (totals / len(rows)).tolist()
        yield {"train_loss": mean_loss, "train_accuracy": accuracy}


def _optimiser(network: torch.nn.Module, options: TrainingOptions) -> Optimizer:
    parameters = list(network.parameters())
    groups: list[dict] = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": options.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if options.optimiser == "nesterov":
        return torch.optim.SGD(groups, options.learning_rate, 0.9, nesterov=True, fused=True)
    return torch.optim.AdamW(groups, options.learning_rate, fused=True)


def _rate_factor(options: TrainingOptions, steps: int, step: int) -> float:
    if options.schedule == "constant":
        return 1.0
    progress = (step + 0.5) / steps
    cooling = (progress - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE)
    return progress / _WARM_UP_SHARE if cooling < 0 else (1 + math.cos(math.pi * cooling)) / 2
