"""Speed and accuracy of the Zernike features, beside their peers.

python -m benchmarks.zernike --samples DIR
"""

import argparse
import os
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mahotas
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.timing import median_seconds, seconds
from histolens import read_image, zernike_moments
from histolens.cohorts.labelled_images import list_labelled_images
from histolens.features.table import luma, moment_table
from histolens.features.zernike_local import local_zernike_features
from histolens.imaging.images import find_images

FILES = 1995


def report(name, ours, peer_name, peer, ratio, unit="ms"):
    print(f"{name:<36} ours {ours:8.3f} {unit}   {peer_name} {peer:8.3f} {unit}   {ratio}")


def moments(image):
    grey = luma(image)
    centre, radius = (np.array(grey.shape) - 1) / 2, min(grey.shape) / 2

    def peer(degree):
        return mahotas.features.zernike_moments(grey, radius, degree, cm=centre)

    theirs = 1000 * median_seconds(lambda: peer(5), 15)
    ours = 1000 * median_seconds(lambda: zernike_moments(grey), 300)
    report("Order 5, 700×460", ours, "mahotas", theirs, f"{theirs / ours:.0f}× faster")
    # A disc that was not seen before has its mask built first.
    radii = iter(radius - np.arange(1, 100) / 1000)
    ours = 1000 * median_seconds(lambda: zernike_moments(grey, radius=next(radii)), 50)
    report(
        "The same, a new disc each time", ours, "mahotas", theirs, f"{theirs / ours:.0f}× faster"
    )
    for degree in 5, 12, 20:
        gap = np.abs(zernike_moments(grey, degree) - peer(degree)).max()
        print(f"Largest difference from mahotas up to order {degree}: {gap:.1e}")

    ours = 1000 * median_seconds(lambda: local_zernike_features(image), 50)
    report("Local features, 700×460", ours, "budget", 25, f"{ours / 25:.2f}× of it")


def fill(folder, originals, count):
    folder.mkdir()
    for number in range(count):
        kind = ("B_A", "M_DC")[number % 2]
        name = f"SOB_{kind}-14-{number % 80}-40-{number:04d}.png"
        (folder / name).write_bytes(originals[number % len(originals)].read_bytes())
    return folder


def decode_all(folder):
    def decode(path):
        with Image.open(path) as image:
            image.load()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(decode, folder.iterdir()))


def tabulate(folder):
    return moment_table(list_labelled_images(folder))


def peak_megabytes(folder):
    tracemalloc.start()
    tabulate(folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def files_to_table(originals):
    with tempfile.TemporaryDirectory() as scratch:
        few, many = (fill(Path(scratch, str(n)), originals, n) for n in (200, FILES))
        pairs = [
            (seconds(lambda: tabulate(many)), seconds(lambda: decode_all(many))) for _ in "123"
        ]
        ours, floor = np.min(pairs, axis=0)
        name = f"{FILES:,} PNG files to the moment table"
        report(name, ours, "Pillow decoding", floor, f"{ours / floor:.2f}× the time", "s")
        print(
            f"Peak traced memory: {peak_megabytes(few):.1f} MB for 200 files, "
            f"{peak_megabytes(many):.1f} MB for {FILES:,} (one image is 1.0 MB)"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=Path, required=True, help="holds formats/breakhis/*.png")
    originals = find_images(parser.parse_args().samples / "formats" / "breakhis")
    print(
        f"One image on one thread; files on {os.cpu_count()} cores, copies of {len(originals)} PNGs"
    )
    with threadpool_limits(1):
        moments(read_image(originals[0]))
    files_to_table(originals)


if __name__ == "__main__":
    main()
