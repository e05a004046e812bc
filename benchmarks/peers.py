"""The usual ways to do what histolens does: the benchmarks' peers, and the tests' oracles."""

import tempfile
import warnings

import numpy as np
import torch
from skimage.color import rgb2gray
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import regionprops
from skimage.util import img_as_ubyte


def measure_with_scikit_image(image, labels, microns_per_pixel):
    """The paper's six concepts of one window."""
    on_border = np.unique(np.concatenate([labels[[0, -1]].ravel(), labels[:, [0, -1]].ravel()]))
    labels = np.where(np.isin(labels, on_border), 0, labels)
    regions = regionprops(labels)
    # An extra grey level for the background, which is then cut from the matrix.
    grey = np.where(labels > 0, img_as_ubyte(rgb2gray(image)).astype(np.uint16), 256)
    matrix = graycomatrix(grey, [5], [0], levels=257, symmetric=True)[:256, :256]
    return {
        "area": np.mean([region.area for region in regions]) * microns_per_pixel**2,
        "eccentricity": np.mean([region.eccentricity for region in regions]),
        "euler": np.mean([region.euler_number for region in regions]),
    } | {
        name.lower(): graycoprops(matrix, name).item()
        for name in ("ASM", "contrast", "correlation")
    }


def hooked_pass(network, layer, inputs, gradients=False, batch=32):
    """A layer's flattened activations, or the probability's gradients there, by a forward hook."""
    caught, rows = [], []
    with network.get_submodule(layer).register_forward_hook(lambda _, __, out: caught.append(out)):
        for part in inputs.split(batch):
            with torch.set_grad_enabled(gradients):
                output = network(part).sigmoid().sum()
            values = caught.pop()
            rows.append(torch.autograd.grad(output, values)[0] if gradients else values)
    return torch.cat(rows).flatten(1).numpy()


def captum_tcav(network, layers, windows, measures, test_inputs):
    """One repetition of captum's TCAV, each concept's upper half against its lower half."""
    from captum.concept import TCAV, Concept

    pairs = {}
    for number, (name, values) in enumerate(measures.items()):
        halves = [values > values.median(), values <= values.median()]
        pairs[name] = [
            Concept(2 * number + side, f"{name}{side}", windows[half.to_numpy().copy()].split(64))
            for side, half in enumerate(halves)
        ]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = TCAV(network, layers, save_path=folder).interpret(
            test_inputs, list(pairs.values()), 0
        )
    return {
        (layer, name): found[f"{high.id}-{low.id}"][layer]["sign_count"][0].item()
        for layer in layers
        for name, (high, low) in pairs.items()
    }
