"""Configuration in which the parameters are typed and the catalog can refer to them."""

import re
from functools import cached_property, reduce
from importlib.resources import files
from pathlib import Path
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
            catalog = _completed(super().__getitem__(key))
            self._register_globals_resolver()  # a second loader takes ${globals:...} over
            return catalog
        return super().__getitem__(key)


def packaged_configuration() -> Path:
    """The ``conf`` folder that came with this release."""
    return Path(str(files("histolens_conf") / "base")).parent


def _completed(catalog: dict[str, Any]) -> dict[str, Any]:
    """Add the entries and keys that a project lacks, as one made by an older release does."""
    listed = "".join(p.read_text() for p in packaged_configuration().glob("base/catalog*"))
    if catalog.keys() >= set(re.findall(r'^"?([\w{}]+)"?:$', listed, re.MULTILINE)):
        return catalog
    packaged = OmegaConfigLoader(packaged_configuration(), base_env="base", default_run_env="base")
    usual = packaged["catalog"]
    return usual | {name: usual.get(name, {}) | entry for name, entry in catalog.items()}
