"""The images and classifiers that the LIME benchmarks share."""

import argparse
from pathlib import Path

import numpy as np

from histolens import load_classifier, read_image
from histolens.imaging.images import find_images

MODELS = {
    "cnn": "classifier",
    "paper": "published_zernike_classifier",
}


def parse_arguments(description, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--samples", type=Path, required=True, help="pcam/, breakhis/, monuseg/")
    for name, dataset in MODELS.items():
        default = Path("data", "06_models", f"{dataset}.safetensors")
        parser.add_argument(f"--{name}", type=Path, default=default, help=f"default: {default}")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    return parser.parse_args()


def real_classifier(path):
    classifier = load_classifier(path)
    if classifier.synthetic:
        raise SystemExit(f"{path} was trained on the phantom. Train it with --env public.")
    return classifier


def drawn(folder, count):
    """Random images of a folder, always the same ones."""
    paths = find_images(folder)
    return [read_image(paths[n]) for n in np.random.default_rng(0).permutation(len(paths))[:count]]
