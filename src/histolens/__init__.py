"""Ask what a histopathology classifier has learned, and whether the answer can be believed.

Research software, not a diagnostic device.
"""

from importlib import import_module
from typing import Any

# Loaded on first use: the scientific stack takes seconds to import.
_PUBLIC_NAMES = {
    "InputError": "histolens.errors",
    "concept_relevance": "histolens.explain.relevance",
    "explain_image": "histolens.explain.lime.image",
    "load_classifier": "histolens.models.classifier",
    "measure_nuclei": "histolens.features.nuclear",
    "read_image": "histolens.imaging.images",
    "zernike_moments": "histolens.features.zernike",
}
__all__ = list(_PUBLIC_NAMES)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_NAMES:
        raise AttributeError(f"module 'histolens' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC_NAMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
