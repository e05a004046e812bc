"""What a run ends with: its result tables, and where its outputs are."""

import os
from pathlib import Path

import rich
from kedro.framework.hooks import hook_impl
from kedro.io import CatalogProtocol
from kedro.pipeline import Pipeline
from rich import box
from rich.table import Column, Table
from rich.text import Text

from histolens.datasets.stored import FiguresDataset
from histolens.reporting.summary import Summary
from histolens.runs.runner import stored_datasets


def output_paths(pipeline: Pipeline, catalog: CatalogProtocol) -> dict[str, Path]:
    """Where each dataset that this run built or reused lies, upstream ones first."""
    datasets = stored_datasets([name for node in pipeline.nodes for name in node.outputs], catalog)
    return {name: d.path_of(d.pinned_version) for name, d in datasets.items() if d.pinned_version}


def summaries(pipeline: Pipeline, catalog: CatalogProtocol) -> list[Summary]:
    paths = output_paths(pipeline, catalog).items()
    return [
        catalog.load(name) for name, path in paths if name.endswith("_summary") and path.exists()
    ]


def figure_folders(pipeline: Pipeline, catalog: CatalogProtocol) -> dict[str, Path]:
    paths = output_paths(pipeline, catalog).items()
    return {name: path for name, path in paths if isinstance(catalog.get(name), FiguresDataset)}


class PrintOutcome:
    @hook_impl(trylast=True)
    def after_pipeline_run(self, pipeline: Pipeline, catalog: CatalogProtocol) -> None:
        console = rich.get_console()
        for summary in summaries(pipeline, catalog):
            console.print(Text(f"\n{summary['title']}", "bold"), soft_wrap=True)
            columns = [Column(Text(name)) for name in summary["header"]]
            table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            for row in summary["rows"]:
                table.add_row(*map(Text, row))
            # Folding a number or a verdict would be worse than a long line.
            table.width = console.measure(table, options=console.options.update_width(400)).maximum
            console.print(table, crop=False)
            for finding in summary["findings"]:
                console.print(Text(finding), soft_wrap=True)
        last = {name for name in pipeline.outputs() if not name.endswith("_summary")}
        console.print(Text("\nOutputs", "bold"))
        for name, path in output_paths(pipeline, catalog).items():
            if path.parents[2].name in ("06_models", "08_reporting") or name in last:
                shown = path.with_suffix(".csv") if path.suffix == ".parquet" else path
                console.print(Text(f"  {os.path.relpath(shown)}"), soft_wrap=True)
        console.print(Text("Research software, not a diagnostic device."))
