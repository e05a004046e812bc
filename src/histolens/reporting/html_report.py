"""One self-contained page of findings."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from histolens.reporting.captions import CAPTIONS
from histolens.reporting.summary import Summary

_SECTION_ORDER = ("classifier", "splits", "rcv", "zernike", "lime", "slides")
_MOST_PICTURES = 12


@dataclass(frozen=True)
class Section:
    name: str
    summary: Summary
    folders: list[Path]

    def figures(self) -> list[tuple[Path, str]]:
        files = {file.stem: file for folder in self.folders for file in folder.glob("*.png")}
        return [(files[name], caption) for name, caption in CAPTIONS.items() if name in files]

    def pictures(self) -> list[Path]:
        """The first few pictures of single images."""
        files = [file for folder in self.folders for file in sorted(folder.iterdir())]
        shown = [f for f in files if f.suffix in (".png", ".jpg") and f.stem not in CAPTIONS]
        return shown[:_MOST_PICTURES]


def render_report(
    sections: list[Section], provenance: dict[str, dict[str, Any]], synthetic: bool
) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    environment.filters["embedded"] = _data_address
    ranks = {name: rank for rank, name in enumerate(_SECTION_ORDER)}
    sections = sorted(sections, key=lambda s: (ranks.get(s.name.split("_")[0], len(ranks)), s.name))
    template = environment.get_template("report.html")
    return template.render(sections=sections, provenance=provenance, synthetic=synthetic)


def _data_address(path: Path) -> str:
    kind = "png" if path.suffix == ".png" else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
