import numpy as np
import pytest

from histolens import InputError
from histolens.features.discs import disc_filters
from histolens.features.zernike import complex_zernike_moments, moment_orders
from histolens.features.zernike_local import local_zernike_features
from histolens.imaging.phantom import draw_tissue


def tissue(dials=(0, 0, 0, 0), size=128):
    return draw_tissue(size, np.array(dials, float), np.ones(2, np.float32), seed=0)[0]


def test_a_small_discs_filters_give_the_moments_of_its_enlargement():
    mean, filters = disc_filters()
    patch = np.random.default_rng(0).random(64)
    enlarged = np.kron((patch - mean @ patch).reshape(8, 8), np.ones((40, 40)))
    unit = np.sqrt([n + 1 for n, _ in moment_orders(4)]) * 160**2
    expected = (complex_zernike_moments(enlarged, 4) / unit)[1:]
    imaginary = expected.imag[[m > 0 for _, m in moment_orders(4)[1:]]]
    np.testing.assert_allclose(filters @ patch, np.r_[expected.real, imaginary], atol=2e-3)


def test_quarter_turns_and_mirrors_change_nothing():
    # At 160 pixels, the grid of discs is symmetric at every scale.
    image = tissue(size=160)
    for turned in np.rot90(image), image[::-1]:
        expected = local_zernike_features(image)
        np.testing.assert_allclose(local_zernike_features(turned), expected, atol=2e-3)


def test_only_colour_follows_the_stains_strength_and_the_lights_tint():
    image = tissue()
    faded = np.rint(255 * (image / 255) ** 0.7 * [0.9, 1, 0.95]).astype(np.uint8)
    change = (local_zernike_features(faded) - local_zernike_features(image)).abs()
    assert change.filter(regex="haematoxylin_r|density_r").max() < 0.03
    assert change["colour:haematoxylin_log_sd"] == pytest.approx(-np.log(0.7), abs=0.01)


def test_long_nuclei_have_more_twofold_symmetry():
    round_, long = (local_zernike_features(tissue((0, shape, 0, 0))) for shape in (-3, 3))
    assert long["stains:haematoxylin_r8_z22"] > round_["stains:haematoxylin_r8_z22"]


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 255, 255), (200, 90, 160)])
def test_a_blank_image_has_no_shape(colour):
    features = local_zernike_features(np.full((64, 70, 3), colour, np.uint8))
    assert np.isfinite(features).all()
    assert features.filter(regex=r"_z\d").abs().max() < 1e-3


def test_too_small_an_image_is_refused():
    with pytest.raises(InputError, match=r"63×63.*at least 64"):
        local_zernike_features(tissue(size=63))
