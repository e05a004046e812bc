"""The base of every block of parameters."""

from pydantic import BaseModel, BeforeValidator, ConfigDict

# Kedro splits --params at commas, so there a list of names is written with spaces.
SPACED = BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)


class Options(BaseModel):
    """Typed, immutable parameters, in which a mistyped key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def user_code(self) -> list[str]:
        """The ``module:name`` paths of user code named here; editing it makes results stale."""
        return []
