import mahotas
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import eval_jacobi

from histolens import InputError, read_image, zernike_moments
from histolens.features.table import luma
from histolens.features.zernike import complex_zernike_moments, moment_orders


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def by_jacobi_polynomials(grey, degree, radius, centre):
    """Pixel by pixel, with a recurrence that stays accurate at any order."""
    rows, columns = np.indices(grey.shape)
    z = ((columns - centre[1]) + 1j * (rows - centre[0])) / radius
    values, z = grey[abs(z) <= 1], z[abs(z) <= 1]
    return np.array(
        [
            (n + 1)
            / np.pi
            * values
            @ (eval_jacobi((n - m) // 2, 0, m, 2 * abs(z) ** 2 - 1) * z.conj() ** m)
            for n, m in moment_orders(degree)
        ]
    )


@given(
    degree=st.integers(0, 12),
    radius=st.integers(2, 60) | st.floats(2, 60),
    centre=st.tuples(st.integers(0, 36) | st.floats(-1, 37), st.integers(0, 52) | st.floats(0, 52)),
    seed=st.integers(0, 99),
)
def test_equals_mahotas_for_any_disc(degree, radius, centre, seed):
    grey = noise((37, 53), seed)
    expected = mahotas.features.zernike_moments(grey, radius, degree, cm=centre)
    np.testing.assert_allclose(zernike_moments(grey, degree, radius, centre), expected, 0, 1e-8)


@pytest.mark.parametrize("radius", [5, 13, 17, 29, 41])
def test_pixels_exactly_on_the_rim_count_as_in_mahotas(radius):
    grey = noise((85, 85))
    expected = mahotas.features.zernike_moments(grey, radius, 5, cm=(42, 42))
    np.testing.assert_allclose(zernike_moments(grey, 5, radius), expected, 0, 1e-8)


def test_equals_mahotas_on_real_tissue(samples):
    grey = luma(read_image(samples / "formats/breakhis/SOB_B_A-14-22549AB-40-001.png"))
    expected = mahotas.features.zernike_moments(grey, 230, 12, cm=(229.5, 349.5))
    np.testing.assert_allclose(zernike_moments(grey, 12), expected, 0, 1e-8)


@pytest.mark.parametrize("grey", [noise((90, 120)), np.pad([[255]], [(74, 15), (88, 31)])])
def test_complex_moments_stay_accurate_at_order_20(grey):
    # One pixel on the diagonal near the rim is where the expansion cancels most.
    expected = by_jacobi_polynomials(grey, 20, 44, (44.2, 57.9))
    found = complex_zernike_moments(grey, 20, 44, (44.2, 57.9))
    np.testing.assert_allclose(found, expected, 0, 1e-8 * np.pi * abs(expected[0]))


def test_quarter_turns_and_mirrors_change_nothing():
    grey = noise((40, 61))
    for turned in np.rot90(grey), np.rot90(grey, 2), grey[::-1]:
        np.testing.assert_allclose(zernike_moments(turned, 8), zernike_moments(grey, 8), 0, 1e-12)


@given(st.floats(0, 2 * np.pi))
def test_any_rotation_turns_only_the_phases(angle):
    z = np.linspace(-1, 1, 101) + 1j * np.linspace(-1, 1, 101)[:, None]

    def blobs(turn):
        return sum(np.exp(-60 * abs(z - at * np.exp(1j * turn)) ** 2) for at in (0.4, 0.3j - 0.1))

    phases = np.exp([-1j * m * angle for _, m in moment_orders(5)])
    expected = complex_zernike_moments(blobs(0)) * phases
    np.testing.assert_allclose(complex_zernike_moments(blobs(angle)), expected, 0, 1e-4)


def test_moments_of_segments_add_up():
    grey, segments = noise((30, 44)), noise((30, 44), 1) % 5
    parts = complex_zernike_moments([grey * (segments == label) for label in range(5)])
    np.testing.assert_allclose(parts.sum(axis=0), complex_zernike_moments(grey), atol=1e-8)


def test_a_stack_gives_a_row_for_each_image_and_zeros_for_a_black_one():
    stack = np.stack([noise((20, 24)), np.zeros((20, 24), np.uint8)])
    np.testing.assert_array_equal(zernike_moments(stack), [zernike_moments(stack[0]), np.zeros(12)])


def test_without_normalising_z00_is_the_discs_sum_over_pi():
    assert zernike_moments(np.full((3, 3), 2.0), 0, radius=1, normalise=False) == 10 / np.pi


@pytest.mark.parametrize(
    ("grey", "options", "cause"),
    [
        (noise((9, 9, 3)), {}, "colour image"),
        (noise(9), {}, "shape"),
        (noise((9, 9)), {"degree": 21}, "0 to 20"),
        (noise((9, 9)), {"radius": 0}, "positive radius"),
        (noise((9, 9)), {"radius": 2, "centre": (50, 4)}, "holds no pixel"),
        (np.full((9, 9), -1), {}, "negative"),
        (np.full((9, 9), np.nan), {}, "NaN"),
    ],
)
def test_refusals(grey, options, cause):
    with pytest.raises(InputError, match=cause):
        zernike_moments(grey, **options)
