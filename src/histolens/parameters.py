"""Every parameter of the project, checked as a whole before any work starts."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from histolens.cohorts.options import CohortOptions, PhantomOptions
from histolens.errors import InputError, nearest
from histolens.explain.lime.options import LimeOptions
from histolens.explain.options import RcvOptions
from histolens.features.concept_options import ConceptOptions
from histolens.models.options import ModelOptions, TrainingOptions
from histolens.models.zernike_options import ComparisonOptions, ZernikeImageOptions, ZernikeOptions
from histolens.options import Options

# These name things on this machine. They stay out of records, reports, MLflow and bundles.
PATH_PARAMETERS = frozenset(
    {f"data.{name}" for name in ("patches", "nuclei", "concept_table", "checkpoint", "breakhis")}
    | {"lime.images", "lime.annotations", "lime.stored_classifier"}
)


class DataOptions(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    source: Literal["phantom", "files"] = "phantom"
    patches: str | None = None
    patches_mpp: float | None = Field(None, gt=0, le=50)
    nuclei: str | None = None
    nuclei_mpp: float | None = Field(None, gt=0, le=50)
    concept_table: str | None = None
    checkpoint: str | None = None
    breakhis: str | None = None
    bundle: str | None = None

    @model_validator(mode="after")
    def _keep_real_data_from_the_phantom(self) -> Self:
        for name in ("patches", "nuclei", "breakhis"):
            if self.source == "phantom" and getattr(self, name):
                raise ValueError(f"data.{name} is given but the phantom is on; add --env public")
        return self


class Parameters(Options):
    data: DataOptions = DataOptions()
    phantom: PhantomOptions = PhantomOptions()
    cohort: CohortOptions = CohortOptions()
    concepts: ConceptOptions = ConceptOptions()
    model: ModelOptions = ModelOptions()
    training: TrainingOptions = TrainingOptions()
    rcv: RcvOptions = RcvOptions()
    zernike_images: ZernikeImageOptions = ZernikeImageOptions()
    zernike: ZernikeOptions = ZernikeOptions()
    zernike_comparison: ComparisonOptions = ComparisonOptions()
    lime: LimeOptions = LimeOptions()


def check_parameters(raw: dict[str, Any]) -> Parameters:
    try:
        return Parameters.model_validate(raw)
    except ValidationError as error:
        known = flatten(Parameters().model_dump())
        lines = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                key = next(iter(flatten({key: fault["input"]})))
                lines.append(f"{key} is not a parameter. The nearest are {nearest(key, known)}.")
            else:
                given = "" if isinstance(fault["input"], dict) else f" (got {fault['input']!r})"
                lines.append(f"{key}: {fault['msg'].removeprefix('Value error, ')}{given}.")
        raise InputError("\n".join(lines)) from None


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested parameters under their dotted names."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat
