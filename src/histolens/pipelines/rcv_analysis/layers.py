"""The node that checks the layers and the model before any long work."""

from typing import Any

from histolens.errors import InputError, listing
from histolens.models.options import ModelOptions


def choose_layers(
    model: ModelOptions,
    field: dict[str, Any],
    wanted: tuple[str, ...] | None,
    main: str | None,
) -> dict[str, Any]:
    """The layers to analyse, and the one that the summary reports."""
    import numpy as np

    from histolens.explain.probe import Probe
    from histolens.models.fitting import unfitted_classifier

    shape = tuple(field["shape"])
    # Random weights have the same layers. Built without its checkpoint, timm gives one logit.
    model = model if model.user_code() else model.model_copy(update={"target": None})
    probe = Probe(unfitted_classifier(model, None, shape), wanted)
    list(probe.passes(np.zeros((2, *shape, 3), np.uint8), "Checking layers", gradients=True))
    if main is not None and main not in probe.layers:
        raise InputError(
            f"rcv.main_layer {main!r} is not among rcv.layers: {listing(probe.layers)}."
        )
    # After the last stage the network is linear, so there TCAV can only be 0 or 1.
    usual = probe.layers[-2:][0] if wanted is None else probe.layers[-1]
    return {"layers": probe.layers, "main": main or usual}
