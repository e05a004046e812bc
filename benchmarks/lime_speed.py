"""Speed of `explain_image` beside the `lime` package, with the same segments and 1,000 samples.

python -m benchmarks.lime_speed --samples DIR
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import redirect_stderr
from pathlib import Path

import mahotas
import numpy as np
from lime.lime_image import LimeImageExplainer

from benchmarks.lime_inputs import drawn, parse_arguments, real_classifier
from histolens import explain_image
from histolens.explain.lime.options import ExplanationOptions
from histolens.explain.lime.segments import make_segments
from histolens.features.table import PAPER_DEGREE, luma
from histolens.imaging.images import find_images

SAMPLES, FILES, PATCHES = 1000, 300, 4
ROOT = Path(__file__).parents[1]


def timed(work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def median_seconds(*arguments, runs=3):
    return np.median([timed(explain_image, *arguments)[0] for _ in range(runs)])


def package_weights(predict, image, segments):
    with redirect_stderr(io.StringIO()):
        found = LimeImageExplainer(random_state=0).explain_instance(
            image,
            lambda images: predict(images)[:, None],
            num_samples=SAMPLES,
            segmentation_fn=lambda _: segments,
            random_seed=0,
        )
    return np.array([weight for _, weight in sorted(found.local_exp[0])])


def compare(classifier, peer, image):
    """Both times, the gap between the weights from the same perturbations, and their errors."""
    segments = make_segments(image, "slic", ExplanationOptions()).index
    same = explain_image(classifier, image, segments, engine="independent", precision="float32")
    theirs, weights = timed(package_weights, peer, image, segments)
    ours = median_seconds(classifier, image, segments)
    return ours, theirs, np.abs(same.weights - weights).max(), same


def report(name, ours, theirs, note):
    print(f"{name:<26} ours {ours:7.3f} s   lime {theirs:6.2f} s   {theirs / ours:7.1f}×   {note}")


def paper(arguments):
    classifier, (image,) = (
        real_classifier(arguments.paper),
        drawn(arguments.samples / "breakhis", 1),
    )
    centre, radius = (np.array(image.shape[:2]) - 1) / 2, min(image.shape[:2]) / 2
    rows, columns = np.indices(image.shape[:2])
    disc = np.hypot(rows - centre[0], columns - centre[1]) <= radius

    def moments(grey):  # mahotas divides by the disc's total intensity, and the paper does not
        shares = mahotas.features.zernike_moments(grey, radius, PAPER_DEGREE, cm=centre)
        return shares * grey[disc].sum()

    def with_mahotas(images):
        return classifier.network(np.array([moments(luma(one)) for one in images]))

    ours, theirs, gap, _ = compare(classifier, with_mahotas, image)
    report("The paper's network", ours, theirs, f"weights differ by {gap:.0e}")


def zernike(arguments):
    classifier = real_classifier(arguments.zernike)
    (image,) = drawn(arguments.samples / "breakhis", 1)
    ours, theirs, gap, same = compare(classifier, classifier, image)
    note = f"weights differ by {gap:.0e}; their errors are {same.stderr.mean():.0e}"
    report("Local Zernike network", ours, theirs, note)


def cnn(arguments):
    classifier, rows = real_classifier(arguments.cnn), []
    for image in drawn(arguments.samples / "pcam/test/1", PATCHES):
        ours, theirs, gap, same = compare(classifier, classifier, image)
        goal, samples = np.linalg.norm(same.stderr), SAMPLES
        for _ in range(2):  # errors shrink about as 1 / sqrt(samples)
            error = np.linalg.norm(explain_image(classifier, image, same.segments, samples).stderr)
            samples = max(round(samples * (error / goal) ** 2), 4 * len(same.weights))
        equal, found = timed(explain_image, classifier, image, same.segments, samples)
        rows.append((ours, theirs, equal, samples, np.linalg.norm(found.stderr) / goal, gap))
    ours, theirs, equal, samples, errors, _ = np.mean(rows, axis=0)
    report("CNN", ours, theirs, f"weights differ by {np.max(rows, axis=0)[-1]:.0e} in float32")
    report("CNN at equal error", equal, theirs, f"{samples:.0f} samples, {errors:.2f}× the error")


def files(arguments):
    with tempfile.TemporaryDirectory() as scratch:
        project, images = Path(scratch), Path(scratch, "images")
        shutil.copytree(ROOT / "conf", project / "conf")
        shutil.copy(ROOT / "pyproject.toml", project)
        (project / "src").mkdir()
        images.mkdir()
        for path in find_images(arguments.samples / "breakhis")[:FILES]:
            shutil.copy(path, images)
        given = f"lime.stored_classifier={arguments.paper.resolve()},lime.images={images}"
        command = [sys.executable, "-m", "kedro", "run", "--pipeline", "lime_stored", "--params"]
        command.append(f"{given},lime.pick=all,lime.until_stable=false")
        seconds, _ = timed(subprocess.run, command, cwd=project, check=True, capture_output=True)
        count = len(list(project.glob("data/*/lime_stored_pictures/*/*/*.png")))
    print(f"{FILES} files to {count} pictures by kedro run: {seconds:.0f} s")


def memory(arguments):
    classifier, (image,) = (
        real_classifier(arguments.paper),
        drawn(arguments.samples / "breakhis", 1),
    )
    segments = explain_image(classifier, image).segments
    for samples in 1_000, 100_000:
        tracemalloc.start()
        explain_image(classifier, image, segments, samples)
        print(f"Peak at {samples:,} samples: {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
        tracemalloc.stop()


def main():
    parts = {part.__name__: part for part in (paper, zernike, cnn, files, memory)}
    arguments = parse_arguments(__doc__, parts)
    print(f"{os.cpu_count()} cores")
    for name in arguments.only:
        parts[name](arguments)


if __name__ == "__main__":
    main()
