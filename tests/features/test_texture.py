import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import map_coordinates
from skimage.feature import graycomatrix, graycoprops

from histolens.features import texture
from histolens.features.comparison import describe_texture
from histolens.features.frozen_cnn import FrozenCnn

IMAGE = np.random.default_rng(0).integers(0, 256, (64, 72, 3), dtype=np.uint8)
GREY = IMAGE[:20, :24, 0].copy()


def test_lpq_equals_a_fourier_transform_of_each_window():
    spectra = np.fft.fft2(np.fft.ifftshift(sliding_window_view(GREY, (7, 7)), (2, 3)))
    # A convolution reverses the window, so it gives the conjugate.
    low = spectra[:, :, [0, 1, 1, 1], [1, 0, 1, -1]].conj()
    codes = (2 * (low.real > 0) + (low.imag > 0)) @ [64, 16, 4, 1]
    np.testing.assert_allclose(
        texture.lpq(GREY), np.bincount(codes.ravel(), minlength=256) / codes.size
    )


def test_clbp_joins_lbp_with_magnitude_and_centre_patterns():
    joint = texture.clbp(GREY).reshape(10, 10, 2)
    np.testing.assert_allclose(joint.sum(axis=(1, 2)), texture.lbp(GREY))
    assert joint[..., 1].sum() == pytest.approx((GREY[2:-2, 2:-2] > GREY.mean()).mean())

    circle = 2 * np.exp(2j * np.pi * np.arange(8) / 8)
    gaps = np.array(
        [
            abs(map_coordinates(GREY / 1, [r + circle.imag, c + circle.real], order=1) - GREY[r, c])
            for r in range(2, 18)
            for c in range(2, 22)
        ]
    )
    words = ["".join(str(int(bit)) for bit in bits) for bits in gaps > gaps.mean()]
    codes = [word.count("1") if (word + word[0]).count("01") <= 1 else 9 for word in words]
    np.testing.assert_allclose(
        joint.sum(axis=(0, 2)), np.bincount(codes, minlength=10) / len(codes)
    )


def test_glcm_agrees_with_scikit_image():
    matrices = graycomatrix(GREY, [1], np.arange(4) * np.pi / 4, symmetric=True, normed=True)
    expected = [graycoprops(matrices, name).mean() for name in ("ASM", "contrast", "correlation")]
    np.testing.assert_allclose(texture.glcm(GREY)[:3], expected)


def test_blank_and_busy_images_give_the_same_finite_columns():
    busy, blank = (describe_texture(image) for image in (IMAGE, np.zeros_like(IMAGE)))
    sizes = busy.index.str.split(":").str[0].value_counts().to_dict()
    assert sizes == {"LBP": 10, "CLBP": 200, "GLCM": 13, "LPQ": 256, "ORB": 32, "PFTAS": 162}
    assert blank.index.equals(busy.index)
    assert np.isfinite(busy).all() and np.isfinite(blank).all()
    assert busy.filter(like="ORB").any() and not blank.filter(like="ORB").any()


def test_frozen_cnn_pools_every_stage_and_is_not_changed_by_use():
    network = FrozenCnn("resnet18", pretrained=False)
    first = network(IMAGE)
    assert first.shape == (64 + 64 + 128 + 256 + 512,)
    assert not np.allclose(network(IMAGE // 2), first)
    np.testing.assert_array_equal(network(IMAGE), first)
