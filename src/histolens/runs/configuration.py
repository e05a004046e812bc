"""Configuration in which the parameters are typed and the catalog can refer to them."""

from functools import cached_property, reduce
from typing import Any

from kedro.config import OmegaConfigLoader
from omegaconf import OmegaConf

from histolens.parameters import Parameters


class CheckedConfigLoader(OmegaConfigLoader):
    """Adds ``${parameter:a.b}``, which unlike ``runtime_params`` also sees the parameter files."""

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters.checked(super().__getitem__("parameters"))

    def __getitem__(self, key: str) -> dict[str, Any]:
        if key == "parameters":
            return dict(self.parameters)
        if key == "catalog":
            parameters = self.parameters
            OmegaConf.register_new_resolver(
                "parameter", lambda name: reduce(getattr, name.split("."), parameters), replace=True
            )
        return super().__getitem__(key)
