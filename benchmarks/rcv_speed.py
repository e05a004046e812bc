"""Speed of measuring, training and the concept analysis, each beside its peer.

python -m benchmarks.rcv_speed --samples DIR [NAME ...]

Networks have random weights, except for the memory test, which downloads a ResNet50.
"""

import argparse
import resource
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LinearRegression
from torchvision import models, transforms

from benchmarks.peers import captum_tcav, hooked_pass, measure_with_scikit_image
from benchmarks.timing import compare, median_seconds, seconds
from histolens import concept_relevance, measure_nuclei, read_image
from histolens.cohorts.options import CohortOptions
from histolens.cohorts.patch_sources import read_patches
from histolens.cohorts.tiles import read_tiles
from histolens.explain.flat_rows import FlatRows, inner_products
from histolens.explain.options import RelevanceOptions
from histolens.explain.published import repeat_published
from histolens.features.concept_options import PAPER_CONCEPTS, ConceptOptions
from histolens.features.concept_windows import sample_concept_windows
from histolens.features.nuclear import measure_windows
from histolens.imaging.images import find_images, resize
from histolens.imaging.nuclei import Nuclei
from histolens.models import augmentation
from histolens.models.epochs import Epochs
from histolens.models.fitting import unfitted_classifier
from histolens.models.options import ModelOptions, TrainingOptions

STAGES = ["layer1", "layer2", "layer3", "layer4"]


def job(samples, backbone, size, tile_count, windows_per_tile, test_count, pretrained=False):
    """A classifier and the arguments of an analysis, on real tissue."""
    tiles = read_tiles(samples / "monuseg", 0.25)[:tile_count]
    options = ConceptOptions(names=PAPER_CONCEPTS, windows_per_tile=windows_per_tile)
    windows, measures = sample_concept_windows(tiles, (size, size), 0.972 * 96 / size, options)
    paths = find_images(samples / "pcam/train")[:: 12_000 // test_count]
    arguments = {
        "concept_inputs": windows.images,
        "measures": measures.drop(columns="id"),
        "groups": windows.table["group"],
        "test_inputs": np.stack([resize(read_image(path), size, size) for path in paths]),
    }
    torch.manual_seed(0)
    # timm starts each residual branch at zero, which a trained network's are not.
    model = ModelOptions(backbone=backbone, arguments={"zero_init_last": False})
    classifier = unfitted_classifier(model, None, (size, size), pretrained)
    if pretrained:
        return classifier, arguments
    with torch.no_grad():  # give batch normalisation real statistics
        for name, module in classifier.network.train().named_modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1
                # Small residual branches, as after training. Large ones make a random network
                # chaotic, and histolens would then decline bfloat16.
                module.weight.mul_(0.1 if name.endswith("bn3") else 0.5)
        classifier.network(
            classifier.preprocessing(arguments["test_inputs"][:16], classifier.device)
        )
    classifier.network.eval()
    return classifier, arguments


def as_plain_torch(classifier, arguments):
    """The network and tensors as a user of hooks or captum has them."""
    network = timm.create_model(classifier.options.backbone, num_classes=1).eval()
    network.load_state_dict(classifier.network.state_dict())
    return network, *(
        classifier.preprocessing(arguments[name], "cpu").contiguous()
        for name in ("concept_inputs", "test_inputs")
    )


def measures(samples):
    tiles = read_tiles(samples / "monuseg", 0.25)[::8]
    corners = np.random.default_rng(0).integers(0, 1000 - 384, (50, 2))
    windows = np.hstack([corners, corners + 384])
    crops = [
        (tile.image[top:bottom, left:right], tile.nuclei.labels[top:bottom, left:right], 0.25)
        for tile in tiles
        for top, left, bottom, right in windows
    ]

    def ours():
        for tile in tiles:
            measure_windows(
                tile.image, Nuclei.from_labels(tile.nuclei.labels), 0.25, windows, PAPER_CONCEPTS
            )

    peer = median_seconds(lambda: [measure_with_scikit_image(*crop) for crop in crops], 1) / len(
        tiles
    )
    compare("A tile's 50 windows", median_seconds(ours, 5) / len(tiles), "scikit-image", peer)
    singly = median_seconds(lambda: [measure_nuclei(*crop, PAPER_CONCEPTS) for crop in crops], 1)
    compare("50 calls of measure_nuclei", singly / len(tiles), "scikit-image", peer)


def regressions(_):
    """Six concepts × three folds × 30 draws of 300 windows, from a pool of 1,200."""
    torch.manual_seed(0)
    activations = torch.randn(1200, 200_704).relu_()
    values = np.random.default_rng(0).normal(size=(1200, 6))

    def ours():
        windows, gradients = FlatRows(1200, activations, False), FlatRows(300, activations, False)
        windows.append(activations)
        gradients.append(activations[:300])
        repeat_published(*inner_products(windows, gradients), values, RelevanceOptions())

    fit = median_seconds(
        lambda: LinearRegression().fit(activations[:200].numpy(), values[:200, 0]), 3
    )
    compare(
        "540 regressions", seconds(ours), "scikit-learn (540 × the median of 3 fits)", 540 * fit
    )


def training(samples):
    patches = read_patches(samples / "pcam/valid", 0.972, CohortOptions())
    patches.table["split"] = "train"
    classifier = unfitted_classifier(ModelOptions(), None, (96, 96))
    epochs = Epochs(classifier, patches, TrainingOptions(augmentations=("flips", "colour")))

    prepare = transforms.Compose(
        [
            transforms.RandomHorizontalFlip(),
            transforms.RandomVerticalFlip(),
            transforms.ColorJitter(
                augmentation.BRIGHTNESS, 0, augmentation.SATURATION, augmentation.HUE
            ),
            transforms.ToTensor(),
            transforms.Normalize(classifier.preprocessing.mean, classifier.preprocessing.std),
        ]
    )
    network = models.resnet18(num_classes=1)
    optimiser = torch.optim.AdamW(network.parameters())
    decoded = list(zip(map(Image.fromarray, patches.images), patches.table["label"], strict=True))

    def collate(pairs):
        return torch.utils.data.default_collate([(prepare(image), float(y)) for image, y in pairs])

    def plain_epoch():
        for inputs, labels in torch.utils.data.DataLoader(decoded, 64, True, collate_fn=collate):
            optimiser.zero_grad()
            logits = network(inputs)[:, 0]
            torch.nn.functional.binary_cross_entropy_with_logits(logits, labels).backward()
            optimiser.step()

    ours, peer = np.median(
        [(seconds(lambda: epochs.run(1)), seconds(plain_epoch)) for _ in range(3)], 0
    )
    compare(f"An epoch of {len(patches)} patches", ours, "a plain torchvision loop", peer)


def analysis(samples):
    classifier, arguments = job(samples, "resnet18", 96, 6, 50, 300)
    network, windows, test = as_plain_torch(classifier, arguments)
    peer = median_seconds(
        lambda: captum_tcav(network, STAGES, windows, arguments["measures"], test), 2
    )
    tensors = arguments | {"concept_inputs": windows, "test_inputs": test}
    for name, work in {
        "stored classifier": lambda: concept_relevance(classifier, STAGES, **arguments),
        "torch module": lambda: concept_relevance(network, STAGES, **tensors),
        "float32": lambda: concept_relevance(network, STAGES, **tensors, precision="float32"),
    }.items():
        compare(f"Whole analysis, {name}", median_seconds(work, 3), "captum, one repetition", peer)


def paper_size(samples):
    """Each repetition has 300 new windows. The peer takes the test gradients only once."""
    classifier, arguments = job(samples, "resnet101", 224, 6, 200, 300)
    network, windows, test = as_plain_torch(classifier, arguments)
    activations = []
    forward = seconds(lambda: activations.append(hooked_pass(network, "layer3.0", windows[:300])))
    backward = seconds(lambda: hooked_pass(network, "layer3.0", test, gradients=True))
    values = arguments["measures"]["area"][:200]
    fit = median_seconds(lambda: LinearRegression().fit(activations[0][:200], values), 3)
    print(f"Peer: {forward:.1f} s a forward pass, {backward:.1f} s of gradients, {fit:.2f} s a fit")
    peer = 30 * forward + backward + 540 * fit
    for precision in ("auto", "float32"):
        work = partial(
            concept_relevance, classifier, ["layer3.0"], **arguments, precision=precision
        )
        compare(f"Paper-size job, {precision}", seconds(work), "hooks and scikit-learn", peer)


def memory(samples):
    """Run it alone: the peak is that of the whole process."""
    classifier, arguments = job(samples, "resnet50.a1_in1k", 224, 38, 79, 3000, pretrained=True)
    taken = seconds(lambda: concept_relevance(classifier, ["layer?.?"], **arguments))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"All 16 blocks of a ResNet50, 3,000 + 3,000 patches: {taken:.0f} s, {peak:.1f} GB")


def main():
    usual = {
        work.__name__: work for work in (measures, regressions, training, analysis, paper_size)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=Path, required=True)
    parser.add_argument("names", nargs="*", default=list(usual), help=f"of {list(usual)}, memory")
    arguments = parser.parse_args()
    for name in arguments.names:
        (usual | {"memory": memory})[name](arguments.samples)


if __name__ == "__main__":
    main()
