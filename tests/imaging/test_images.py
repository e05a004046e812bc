import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.color import rgb2gray
from skimage.util import img_as_ubyte

from histolens import InputError, read_image
from histolens.imaging import images
from histolens.imaging.stain import mix_stains, separate_stains, to_grey

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 10, 3), np.uint8)
GREY = np.repeat(PIXELS[..., :1], 3, axis=2)


@pytest.mark.parametrize(
    ("name", "stored", "expected"),
    [
        ("rgb.PNG", PIXELS, PIXELS),
        ("é b.TIFF", PIXELS, PIXELS),
        ("opaque.png", np.dstack([PIXELS, np.full((12, 10), 255, np.uint8)]), PIXELS),
        ("clear.png", np.zeros((12, 10, 4), np.uint8), np.full((12, 10, 3), 255)),
        ("grey.png", GREY[..., 0], GREY),
        ("grey16.png", GREY[..., 0].astype(np.uint16) * 257, GREY),
        ("float.tif", GREY[..., 0].astype(np.float32) / 255, GREY),
    ],
)
def test_every_form_gives_the_same_pixels(tmp_path, name, stored, expected):
    Image.fromarray(stored).save(tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), expected)


def test_palette_and_16_bit_colour(tmp_path):
    palette = Image.fromarray(PIXELS).quantize()
    palette.save(tmp_path / "palette.png")
    tifffile.imwrite(tmp_path / "deep.tif", PIXELS.astype(np.uint16) * 257, photometric="rgb")
    np.testing.assert_array_equal(read_image(tmp_path / "palette.png"), palette.convert("RGB"))
    np.testing.assert_array_equal(read_image(tmp_path / "deep.tif"), PIXELS)


@pytest.mark.parametrize(
    "pixels", [PIXELS.astype(np.int16), PIXELS * 1.0, PIXELS.astype(np.uint16)]
)
def test_pixels_of_unknown_scale_are_refused(pixels):
    with pytest.raises(InputError, match="pixels"):
        images.as_uint8(pixels)


@pytest.mark.parametrize(("dpi", "mpp"), [(72, None), (300, None), (101_600, 0.25)])
def test_only_a_microscope_resolution_counts(tmp_path, dpi, mpp):
    Image.fromarray(PIXELS).save(tmp_path / "a.tif", dpi=(dpi, dpi))
    assert images.read_image_and_mpp(tmp_path / "a.tif")[1] == pytest.approx(mpp)


def test_all_broken_files_are_named_and_clutter_is_not(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "good.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "good.png").read_bytes()[:200])
    (tmp_path / "__MACOSX").mkdir()
    for name in ("empty.jpg", "._good.png", "__MACOSX/good.png", "Thumbs.db"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"(?s)2 of 3 .*cut\.png.*empty\.jpg"):
        images.read_all(read_image, images.find_images(tmp_path), "Reading")


def test_a_huge_image_is_refused(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match=r"huge\.png.*limit"):
        read_image(tmp_path / "huge.png")


def test_grey_equals_scikit_image():
    pixels = np.random.default_rng(1).integers(0, 256, (300, 300, 3), np.uint8)
    np.testing.assert_array_equal(to_grey(pixels), img_as_ubyte(rgb2gray(pixels)))


def test_separating_undoes_mixing():
    amounts = np.random.default_rng(2).uniform(0, 1, (50, 2))
    np.testing.assert_allclose(separate_stains(mix_stains(amounts)), amounts, atol=0.02)
