"""The usual ways to do what histolens does: the benchmarks' peers, and the tests' oracles."""

import tempfile
import warnings

import numpy as np
import torch
from skimage.color import lab2rgb, rgb2gray, rgb2lab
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


def macenko_with_numpy(image, target):
    """One image, step by step as in Macenko et al. 2009."""
    density = -np.log(np.maximum(image.reshape(-1, 3), 1) / 255)
    stained = density[(density >= 0.15).any(axis=1)]
    if len(stained) < 2:
        return image / 255
    plane = np.linalg.eigh(stained.T @ stained)[1].T[:0:-1]
    plane[0] *= np.sign(plane[0].sum())
    along, across = plane @ stained.T
    angles = np.percentile(np.arctan2(across, along), [1, 99])
    stains = np.column_stack([np.cos(angles), np.sin(angles)]) @ plane
    stains = stains[np.argsort(-stains[:, 0])]
    amounts = np.linalg.lstsq(stains.T, density.T)[0].T
    scaled = amounts / np.percentile(amounts, 99, axis=0)
    return np.minimum(np.exp(-scaled @ target), 1).reshape(image.shape)


def reinhard_with_scikit_image(image, target):
    """As most packages do it, in CIELAB."""
    lab = rgb2lab(image)
    return lab2rgb((lab - lab.mean((0, 1))) / (lab.std((0, 1)) + 1e-6) * target[1] + 50)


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
