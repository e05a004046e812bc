"""The features that the Zernike classifiers are compared with."""

import numpy as np
import pandas as pd

from histolens.cohorts.labelled_images import LabelledImages
from histolens.features import texture
from histolens.features.table import feature_tables, luma


def describe_texture(image: np.ndarray) -> pd.Series:
    grey = luma(image)
    sets = {
        "LBP": texture.lbp(grey),
        "CLBP": texture.clbp(grey),
        "GLCM": texture.glcm(grey),
        "LPQ": texture.lpq(grey),
        "ORB": texture.orb(grey),
        "PFTAS": texture.pftas(image),
    }
    return pd.concat(pd.Series(values).add_prefix(f"{name}:") for name, values in sets.items())


def comparison_features(images: LabelledImages, backbone: str | None) -> pd.DataFrame:
    """Give the six texture descriptors and, as the set ``CNN``, a frozen backbone's features."""
    from histolens.features.frozen_cnn import FrozenCnn  # the texture workers need no torch

    network = FrozenCnn(backbone) if backbone else None
    tables = feature_tables(images, [describe_texture], "Textures", processes=True)
    if network:
        (activations,) = feature_tables(
            images, [lambda image: pd.Series(network(image))], "Frozen CNN"
        )
        tables.append(activations.add_prefix("CNN:"))
    return pd.concat(tables, axis=1)
