"""Which nodes a run needs, and in which order."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from kedro.io import CatalogProtocol
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node

from histolens.datasets.source import SourceDataset
from histolens.datasets.versioned import AtomicDataset
from histolens.errors import InputError

# Nodes with this tag wait until no other can run, so that bad input is found before long work.
SLOW = "slow"

logger = logging.getLogger(__name__)


def stored_datasets(names: Iterable[str], catalog: CatalogProtocol) -> dict[str, AtomicDataset]:
    datasets = {name: catalog.get(name) for name in names}
    return {name: data for name, data in datasets.items() if isinstance(data, AtomicDataset)}


def source_datasets(names: Iterable[str], catalog: CatalogProtocol) -> dict[str, SourceDataset]:
    datasets = {name: catalog.get(name) for name in names}
    return {name: data for name, data in datasets.items() if isinstance(data, SourceDataset)}


def without(pipeline: Pipeline, settled: set[Node]) -> Pipeline:
    """Drop the settled nodes, and the work that leads only to them."""
    needed, kept = set(pipeline.outputs()), []
    for node in reversed(pipeline.nodes):
        if node not in settled and (not node.outputs or needed & set(node.outputs)):
            kept.append(node)
            needed |= set(node.inputs)
    return Pipeline(kept)


def with_sources(
    pipeline: Pipeline, catalog: CatalogProtocol, exempt: set[str], may_skip: bool
) -> Pipeline:
    """Refuse files that are missing. With `may_skip`, drop the branches that were given none.

    Nodes named in `exempt` need no files.
    """
    reading = Pipeline([node for node in pipeline.nodes if node.name not in exempt])
    sources = source_datasets(sorted(reading.inputs()), catalog)
    if absent := [source for source in sources.values() if source.path and not source.exists()]:
        raise InputError(
            "\n".join(f"{s.parameter} is {s.path}, which does not exist." for s in absent)
        )
    required = {name: source for name, source in sources.items() if source.required}
    unset = {name: source.parameter for name, source in required.items() if not source.path}
    if not unset or catalog.load("params:data.source") == "phantom":
        return pipeline
    rest = pipeline - pipeline.from_inputs(*unset)
    if not may_skip or not rest.inputs() & required.keys():
        raise InputError(
            "\n".join(f"{p} is not set. Add --params {p}=FOLDER." for p in unset.values())
        )
    logger.warning("Leaving out all that needs %s, as it is not set.", " or ".join(unset.values()))
    return rest


def check_storage(pipeline: Pipeline, catalog: CatalogProtocol, project: Path) -> None:
    for name, dataset in stored_datasets(pipeline.datasets(), catalog).items():
        if not dataset.path_of("any").is_relative_to(project / "data"):
            raise InputError(
                f"{name} must be stored under data/. For another disk, link data/ to it."
            )


def quick_nodes_first(pipeline: Pipeline) -> Iterator[Node]:
    waiting, parents = pipeline.nodes, pipeline.node_dependencies
    while waiting:
        ready = [node for node in waiting if parents[node].isdisjoint(waiting)]
        node = min(ready, key=lambda node: SLOW in node.tags)
        waiting.remove(node)
        yield node
