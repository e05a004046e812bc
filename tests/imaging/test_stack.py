import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from histolens import InputError
from histolens.imaging.stack import ImageStack, Spool, save_images
from histolens.scratch import require_space

PIXELS = np.random.default_rng(0).integers(0, 256, (9, 4, 5, 3), np.uint8)


@given(basic_indices(PIXELS.shape, allow_ellipsis=False) | st.lists(st.integers(-9, 8)))
def test_a_stack_reads_like_its_array(key):
    np.testing.assert_array_equal(Spool().extend(PIXELS).stack()[key], PIXELS[key])


def test_a_selection_is_saved_as_numpy_would_and_travels_by_its_path(tmp_path):
    save_images(Spool().extend(PIXELS).stack().select([7, 2, 3]), tmp_path / "ours.npy")
    np.save(tmp_path / "numpy.npy", PIXELS[[7, 2, 3]])
    assert (tmp_path / "ours.npy").read_bytes() == (tmp_path / "numpy.npy").read_bytes()
    sent = pickle.dumps(ImageStack.open(tmp_path / "ours.npy").select([2]))
    assert PIXELS[3].tobytes() not in sent
    np.testing.assert_array_equal(pickle.loads(sent), PIXELS[3:4])


def test_what_cannot_fit_on_the_disk_is_refused():
    with pytest.raises(InputError, match=r"It needs 1,000,000,000\.0 GB of disk"):
        require_space(1e18, "It")
