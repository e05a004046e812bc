"""The base of every block of parameters."""

from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _as_names(value: Any) -> Any:
    """Kedro splits --params at commas, so there a list has spaces, and an empty one is `false`."""
    if value is False:
        return ()
    return value.split() if isinstance(value, str) else value


SPACED = BeforeValidator(_as_names)


class Options(BaseModel):
    """Typed, immutable parameters, in which a mistyped key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def user_code(self) -> list[str]:
        """The ``module:name`` paths of user code named here; editing it makes results stale."""
        return []
