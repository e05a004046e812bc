"""Gathering a run's summaries, pictures and provenance into its report."""

from pathlib import Path

from histolens.reporting.html_report import Section, render_report
from histolens.runs.json_files import write_text
from histolens.runs.manifest import Manifest

_PICTURE_KINDS = ("FiguresDataset", "FolderDataset")


def write_report(manifest: Manifest, project: Path) -> None:
    """A summary called ``X_summary`` gets the pictures of the datasets whose names start with X."""
    sections = []
    for prefix, summary in manifest.summaries(project).items():
        folders = [
            project / stored.path
            for name, stored in manifest.datasets.items()
            if name.startswith(f"{prefix}_")
            and name.endswith(("_figures", "_pictures"))
            and stored.kind in _PICTURE_KINDS
        ]
        sections.append(Section(prefix, summary, folders))
    run = {
        "Run": manifest.id,
        "Pipelines": ", ".join(manifest.pipelines),
        "Environment": manifest.env,
    }
    provenance = {
        "Run and software": run | manifest.packages,
        "Dataset versions": {name: stored.version for name, stored in manifest.datasets.items()},
        "Parameters": {
            k: v for r in manifest.nodes.values() for k, v in r.ingredients.parameters.items()
        },
    }
    synthetic = manifest.parameters["data.source"] == "phantom"
    write_text(manifest.report_in(project), render_report(sections, provenance, synthetic))
