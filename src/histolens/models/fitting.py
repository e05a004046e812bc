"""The three ways to a classifier: fine-tune, put a head on a frozen encoder, or take it as is."""

from pathlib import Path

import pandas as pd
import torch

from histolens.cohorts.image_set import ImageSet
from histolens.models.cnn import CnnClassifier
from histolens.models.networks import build_network, network_with_weights
from histolens.models.options import ModelOptions, TrainingOptions
from histolens.models.training import fine_tune


def fit_classifier(
    patches: ImageSet,
    model: ModelOptions,
    training: TrainingOptions,
    checkpoint: Path | None = None,
) -> tuple[CnnClassifier, pd.DataFrame]:
    """The classifier, and the history of its fitting (empty for a finished model)."""
    with torch.random.fork_rng():
        torch.manual_seed(training.seed)
        if checkpoint is None:
            outputs = 0 if model.frozen else 1
            network = build_network(model, outputs, model.pretrained)
        else:
            network, outputs = network_with_weights(model, checkpoint)
        classifier = CnnClassifier.for_patches(network, model, outputs, patches)
        if model.frozen:
            from histolens.models.linear_head import fit_linear_head

            return classifier, fit_linear_head(classifier, patches, training.precision)
        if checkpoint is None:
            return classifier, fine_tune(classifier, patches, training)
    return classifier, pd.DataFrame()
