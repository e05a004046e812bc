"""Drawing perturbations until the budget is spent or the top segments are stable."""

import numpy as np

from histolens.errors import InputError
from histolens.explain.lime.options import ExplanationOptions, fewest_samples
from histolens.explain.lime.response import Response
from histolens.explain.lime.surrogate import Fit, Surrogate

PACKAGE_RIDGE = 1.0
# The package's ridge shrinks weights by about 1 %, which can be many standard errors.
PAIRED_RIDGE = 1e-6
BATCH = 256
# With fewer, the errors are themselves too uncertain to stop on.
_FIRST_LOOK = 256
_FIRST_LOOK_PER_SEGMENT = 6
_GROWTH = 1.5


def check_budget(segments: int, samples: int) -> None:
    if samples < (least := fewest_samples(segments)):
        raise InputError(
            f"{samples} samples cannot weigh {segments} segments with error bars. "
            f"Raise samples to {least} or more, or use fewer segments."
        )


def sample_and_fit(
    respond: Response, segments: int, options: ExplanationOptions, rounding: float = 0
) -> Fit:
    """Hide each segment with probability ½, and fit the surrogate to the responses.

    The ``paired`` engine follows each perturbation with its complement. Interactions between two
    segments are the same in both, so they cancel from the weights' errors. ``independent``
    draws just what the `lime` package draws from this seed, starting with the whole image.
    """
    paired = options.engine == "paired"
    size = 2 if paired else 1
    surrogate = Surrogate(segments, PAIRED_RIDGE if paired else PACKAGE_RIDGE)
    random = np.random.RandomState(options.seed)
    budget = options.samples // size
    look = max(_FIRST_LOOK, _FIRST_LOOK_PER_SEGMENT * segments) // size
    drawn, goal = 0, min(look, budget) if options.until_stable else budget
    while True:
        while count := min(BATCH // size, goal - drawn):
            kept = random.randint(0, 2, (count, 1, segments)).astype(bool)
            if paired:
                kept = np.hstack([kept, ~kept])
            elif not drawn:
                kept[0] = True
            surrogate.add(kept, respond(kept.reshape(-1, segments)).reshape(count, size))
            drawn += count
        fit = surrogate.fit(rounding)
        if drawn == budget or fit.is_stable(options.top):
            return fit
        goal = min(int(_GROWTH * goal), budget)
