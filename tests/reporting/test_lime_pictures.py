import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from histolens.reporting.lime_pictures import YELLOW, contour_picture, heat_map

IMAGE = np.full((40, 480, 3), 160, np.uint8)
SEGMENTS = np.tile(np.repeat([7, 2, 40], 160), (40, 1))
WEIGHTS = pd.DataFrame({"weight": [-0.2, 0.1, 0.9], "clear": [True, True, False]}, [2, 7, 40])


def thirds(png):
    return np.split(np.array(Image.open(io.BytesIO(png)), int)[:40], 3, axis=1)


@pytest.mark.parametrize(("positive", "outlined"), [(True, 0), (False, 1)])
def test_only_clear_support_for_the_prediction_is_outlined(positive, outlined):
    parts = thirds(contour_picture(IMAGE, SEGMENTS, WEIGHTS, positive, ["A caption"]))
    assert [(part == YELLOW).all(axis=2).any() for part in parts] == [
        n == outlined for n in range(3)
    ]
    assert (parts[outlined][2:-2, 2:-2] == 160).all() and (parts[2] < 160).all()


def test_the_heat_map_is_signed_and_leaves_unclear_segments_grey():
    parts = thirds(heat_map(IMAGE, SEGMENTS, WEIGHTS, ["a", "b"], ["A caption"]))
    raising, lowering, unclear = (part[0, 0, 0] - part[0, 0, 2] for part in parts)
    assert 0 < raising < -lowering and unclear == 0
