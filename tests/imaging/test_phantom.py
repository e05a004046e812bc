import numpy as np
import pytest

from histolens import measure_nuclei
from histolens.cohorts.options import CONCEPT_OF_DIAL, DIALS, PhantomOptions
from histolens.cohorts.phantom import patch_recipes
from histolens.imaging.phantom import draw_tissue


@pytest.mark.parametrize("dial", DIALS)
def test_a_dial_raises_its_concept(dial):
    turn = 1.0 * (np.array(DIALS) == dial)
    low, high = (measure_nuclei(*draw_tissue(300, t, np.ones(2), 0), 0.5) for t in (-turn, turn))
    assert high[CONCEPT_OF_DIAL[dial]] > 1.2 * low[CONCEPT_OF_DIAL[dial]]
    if dial != "size":
        assert high["area"] == pytest.approx(low["area"], rel=0.05)


def test_labels_follow_the_planted_dial_and_decoys_their_leader():
    options = PhantomOptions(
        planted={"shape": -1}, correlated={"size": {"follows": "shape", "r": 0.7}}
    )
    r = np.corrcoef(
        [[*recipe.dials, recipe.label] for recipe in patch_recipes(options)], rowvar=False
    )
    assert r[1, 4] < -0.7
    assert r[0, 1] == pytest.approx(0.7, abs=0.08)
    assert abs(r[2, 4]) < 0.15
