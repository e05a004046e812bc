"""The base of every block of parameters."""

from typing import Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from histolens.errors import InputError, nearest


def _as_names(value: Any) -> Any:
    """Kedro splits --params at commas, so there a list has spaces, and an empty one is `false`."""
    if value is False:
        return ()
    return value.split() if isinstance(value, str) else value


SPACED = BeforeValidator(_as_names)


class Options(BaseModel):
    """Typed, immutable parameters, in which a mistyped key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, given: dict[str, Any]) -> Self:
        """The options, or one error with a line for each fault."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            known = flatten(cls().model_dump())
            lines = []
            for fault in error.errors():
                key = ".".join(map(str, fault["loc"]))
                if fault["type"] == "extra_forbidden":
                    key = next(iter(flatten({key: fault["input"]})))
                    hint = f"The nearest are {nearest(key, known)}."
                    lines.append(f"{key} is not a parameter. {hint}")
                else:
                    got = "" if isinstance(fault["input"], dict) else f" (got {fault['input']!r})"
                    lines.append(f"{key}: {fault['msg'].removeprefix('Value error, ')}{got}.")
            raise InputError("\n".join(lines)) from None

    def user_code(self) -> list[str]:
        """The ``module:name`` paths of user code named here; editing it makes results stale."""
        return []


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested parameters under their dotted names."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        nested = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat
