"""`explain_image` beside the `lime` package, with the same segments and 1,000 samples."""

import io
import shutil
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial

import mahotas
import numpy as np
from lime.lime_image import LimeImageExplainer

from benchmarks.lime_inputs import drawn
from benchmarks.speed import inputs
from benchmarks.speed.concepts import BFLOAT16
from benchmarks.speed.harness import in_turns, kedro, row, timed
from histolens import explain_image, load_classifier
from histolens.explain.lime.options import ExplanationOptions
from histolens.explain.lime.segments import make_segments
from histolens.features.table import PAPER_DEGREE, luma
from histolens.imaging.images import find_images

SAMPLES = 1000


def _package(predict, image, segments):
    with redirect_stderr(io.StringIO()):
        LimeImageExplainer(random_state=0).explain_instance(
            image,
            lambda images: predict(images)[:, None],
            num_samples=SAMPLES,
            segmentation_fn=lambda _: segments,
            random_seed=0,
        )


def _slic(image):
    return make_segments(image, "slic", ExplanationOptions()).index


def _zernike_files(place):
    project = place.project("zernike", fresh=False)
    given = f"data.breakhis={place.samples / 'breakhis'},zernike_comparison.enabled=false"
    kedro(project, "zernike_ann", f"{given},zernike.repeats=1,zernike.folds=3")
    names = "published_zernike_classifier", "zernike_classifier"
    return [project / f"data/06_models/{name}.safetensors" for name in names]


def zernike_networks(place):
    paper, local = map(load_classifier, _zernike_files(place))
    (image,) = drawn(place.samples / "breakhis", 1)
    centre, radius = (np.array(image.shape[:2]) - 1) / 2, min(image.shape[:2]) / 2
    disc = np.hypot(*(np.indices(image.shape[:2]) - centre[:, None, None])) <= radius

    def moments(grey):  # mahotas divides by the disc's total intensity, and the paper does not
        shares = mahotas.features.zernike_moments(grey, radius, PAPER_DEGREE, cm=centre)
        return shares * grey[disc].sum()

    def with_mahotas(images):
        return paper.network(np.array([moments(luma(one)) for one in images]))

    segments = _slic(image)
    for name, classifier, peer, predict in (
        ("The paper's Zernike network", paper, "`lime` with mahotas", with_mahotas),
        ("The local Zernike network", local, "`lime`", local),
    ):
        ours = timed(partial(explain_image, classifier, image, segments), 3, warm=True)
        theirs = timed(partial(_package, predict, image, segments))
        yield row(name, "`explain_image`", ours, (peer, theirs.seconds))
    ours = timed(partial(explain_image, paper, image, segments, 100_000))
    yield row("The paper's network, 100,000 samples", "`explain_image`", ours)


def _each(work, images, *arguments, **options):
    return lambda: [work(image, segments, *arguments, **options) for image, segments in images]


def _plain_predictor(classifier):
    """float32 passes of the same network, which is what a user of `lime` writes."""
    return replace(classifier, network=inputs.plain_network(classifier))


def _network_rows(name, classifier, images, runs):
    explain, size = partial(explain_image, classifier), classifier.patch_shape[0]
    quick, exact, floor, exact_floor, peer = in_turns(
        _each(explain, images),
        _each(explain, images, precision="float32"),
        *(
            inputs.bare_passes(inputs.plain_network(classifier), size, half, SAMPLES * len(images))
            for half in (BFLOAT16, False)
        ),
        _each(partial(_package, _plain_predictor(classifier)), images),
        runs=runs,
    )
    peer = "`lime`", peer.seconds
    yield row(name, "`explain_image`", quick, peer, ("the passes", floor.seconds))
    yield row(
        "The same in float32", "`explain_image`", exact, peer, ("the passes", exact_floor.seconds)
    )


def cnn(place):
    classifier = load_classifier(inputs.trained_resnet18(place))
    images = [(image, _slic(image)) for image in drawn(place.samples / "pcam/test/1", 3)]
    yield from _network_rows("ResNet18 on three patches", classifier, images, 1)
    budgets = []
    for image, segments in images:
        plain = explain_image(
            classifier, image, segments, engine="independent", precision="float32"
        )
        samples = SAMPLES
        for _ in range(2):  # errors shrink about as 1 / sqrt(samples)
            error = np.linalg.norm(explain_image(classifier, image, segments, samples).stderr)
            ratio = error / np.linalg.norm(plain.stderr)
            samples = max(round(samples * ratio**2), 4 * len(plain.weights))
        budgets.append(samples)
    ours, peer = in_turns(
        lambda: [
            explain_image(classifier, *one, n) for one, n in zip(images, budgets, strict=True)
        ],
        _each(partial(_package, _plain_predictor(classifier)), images),
        runs=1,
    )
    job = f"ResNet18 to the same standard error, {np.mean(budgets):.0f} samples"
    yield row(job, "`explain_image`", ours, ("`lime`", peer.seconds))


def vit(place):
    (image,) = inputs.patches(place, 1, 64, "test/1")
    classifier = inputs.random_network(place, inputs.VIT, 64)
    yield from _network_rows("A ViT-S on a patch of 64 px", classifier, [(image, _slic(image))], 1)


def files(place):
    shutil.rmtree(folder := place.work / "lime_images", ignore_errors=True)
    folder.mkdir()
    for path in find_images(place.samples / "breakhis")[:300]:
        shutil.copy(path, folder)
    given = f"lime.stored_classifier={_zernike_files(place)[0]},lime.images={folder}"
    given += ",lime.pick=all,lime.until_stable=false"
    taken = kedro(place.project("run"), "lime_stored", given, env="local")
    yield row("300 BreakHis files to pictures, the paper's network", "`kedro run`", taken)
