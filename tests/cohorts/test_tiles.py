import numpy as np
import pytest
from PIL import Image

from histolens import InputError
from histolens.cohorts.tiles import read_tiles


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.pad(np.ones((3, 3), np.uint8), 3)).save(folder / name)


@pytest.mark.parametrize("names", [("Tissue Images/a.TIF", "Masks/A.png"), ("a.png", "a_mask.png")])
def test_images_find_their_annotations(tmp_path, names):
    write(tmp_path, *names)
    (tile,) = read_tiles(tmp_path, 0.5)
    assert (tile.name, len(tile.nuclei), tile.microns_per_pixel) == ("a", 1, 0.5)


def test_a_missing_partner_or_resolution_is_named(tmp_path):
    write(tmp_path, "images/a.png", "annotations/a.png")
    with pytest.raises(InputError, match=r"no resolution: a\. .*data\.nuclei_mpp"):
        read_tiles(tmp_path, None)
    write(tmp_path, "images/b.png")
    with pytest.raises(InputError, match=r"b\.png"):
        read_tiles(tmp_path, 0.5)


def test_monuseg(samples):
    tiles = {tile.patient: tile for tile in read_tiles(samples / "monuseg", 0.25)}
    assert len(tiles) == 38
    assert tiles["tcga-21-5784"].microns_per_pixel == 0.2527
    assert tiles["tcga-18-5592"].microns_per_pixel == 0.25
