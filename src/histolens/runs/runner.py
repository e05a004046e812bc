"""A runner that builds only what a change to data, parameters or code has made stale."""

import logging
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kedro.io import CatalogProtocol
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node
from kedro.runner import SequentialRunner
from kedro.runner.task import Task
from pluggy import PluginManager
from pydantic_core import to_jsonable_python

from histolens.datasets.source import SourceDataset
from histolens.datasets.versioned import AtomicDataset
from histolens.errors import InputError, listing
from histolens.options import Options
from histolens.parameters import flatten
from histolens.runs.code import code_digests
from histolens.runs.content import content_digest
from histolens.runs.records import Ingredients, Record, RecordStore

# Nodes with this tag wait until no other can run, so that bad input is found before long work.
SLOW = "slow"

logger = logging.getLogger(__name__)


class ReusingRunner(SequentialRunner):
    """Keys each node on its code, its parameters and the content of its inputs."""

    def __init__(self, state_folder: Path) -> None:
        super().__init__()
        self._records = RecordStore(state_folder / "records")
        self._digest_cache = state_folder / "digests"
        self._digests: dict[str, str | None] = {}

    def _run(
        self,
        pipeline: Pipeline,
        catalog: CatalogProtocol,
        hook_manager: PluginManager | None = None,
        run_id: str | None = None,
    ) -> None:
        pipeline = self._settle_pinned(pipeline, catalog)
        _check_sources(pipeline, catalog)
        for node in _quick_nodes_first(pipeline):
            ingredients = self._ingredients(node, catalog)
            matching = self._records.matching(node.name, ingredients)
            if record := next((r for r in matching if self._adopt(r, node, catalog)), None):
                logger.info("Reusing %s from %s", node.name, record.version)
                continue
            reason = "its stored output is missing or altered" if matching else None
            logger.info("Building %s: %s", node.name, reason or self._reason(node, ingredients))
            Task(node, catalog, is_async=False, hook_manager=hook_manager, run_id=run_id).execute()
            self._record(node, ingredients, catalog)

    def _settle_pinned(self, pipeline: Pipeline, catalog: CatalogProtocol) -> Pipeline:
        """Take the versions that the user asked for, and drop the work that only leads to them."""
        pinned = set()
        for node in pipeline.nodes:
            for name, dataset in stored_datasets(node.outputs, catalog).items():
                if (version := dataset.pinned_version) and node not in pinned:
                    records = [r for r in self._records.history(node.name) if r.version == version]
                    if not records or not self._adopt(records[0], node, catalog):
                        known = listing(dataset.list_versions(full_path=False)) or "none"
                        raise InputError(
                            f"{name} has no intact version {version}. It has: {known}."
                        )
                    pinned.add(node)
        needed, kept = set(pipeline.outputs()), []
        for node in reversed(pipeline.nodes):
            if node not in pinned and (not node.outputs or needed & set(node.outputs)):
                kept.append(node)
                needed |= set(node.inputs)
        return Pipeline(kept)

    def _ingredients(self, node: Node, catalog: CatalogProtocol) -> Ingredients:
        code = code_digests(getattr(node.func, "func", node.func).__module__)
        parameters: dict[str, Any] = {}
        inputs = {}
        for name in node.inputs:
            if name.startswith("params:") or name == "parameters":
                value = catalog.load(name)
                parameters |= flatten({name.removeprefix("params:"): to_jsonable_python(value)})
                for path in value.user_code() if isinstance(value, Options) else []:
                    code |= code_digests(path.partition(":")[0])
            else:
                if name not in self._digests:
                    self._digests[name] = self._current_digest(name, catalog.get(name))
                inputs[name] = self._digests[name]
        return Ingredients(code, parameters, inputs)

    def _current_digest(self, name: str, dataset: Any) -> str | None:
        if isinstance(dataset, SourceDataset):
            return content_digest(dataset.path, self._digest_cache) if dataset.path else None
        if not isinstance(dataset, AtomicDataset):
            return uuid.uuid4().hex  # nothing is known about its content, so it is always new
        if not dataset.exists():
            raise InputError(f"{name} has not been built. Run its whole pipeline first.")
        version = str(dataset.resolve_load_version())
        dataset.pin(version)
        return content_digest(dataset.path_of(version), self._digest_cache)

    def _adopt(self, record: Record, node: Node, catalog: CatalogProtocol) -> bool:
        """Use a record's outputs for this run, if they are all as they were written."""
        datasets = stored_datasets(node.outputs, catalog)
        if not set(node.outputs) == datasets.keys() == record.output_digests.keys():
            return False
        for name, dataset in datasets.items():
            path = dataset.path_of(record.version)
            digest = content_digest(path, self._digest_cache) if path.exists() else None
            if digest != record.output_digests[name]:
                return False
        for dataset in datasets.values():
            dataset.pin(record.version)
        self._digests |= record.output_digests
        return True

    def _record(self, node: Node, ingredients: Ingredients, catalog: CatalogProtocol) -> None:
        outputs = stored_datasets(node.outputs, catalog)
        if not outputs or len(outputs) < len(node.outputs):
            return
        digests = {name: str(self._current_digest(name, data)) for name, data in outputs.items()}
        self._digests |= digests
        version = settled_versions(node.outputs, catalog)[node.outputs[0]]
        inputs = settled_versions(node.inputs, catalog)
        self._records.add(node.name, Record(ingredients, version, inputs, digests))

    def _reason(self, node: Node, ingredients: Ingredients) -> str:
        changes = [
            ingredients.changes_since(r.ingredients) for r in self._records.history(node.name)
        ]
        nearest = min(changes, key=len, default=["it has not been built before"])
        return listing(nearest, 4)


def stored_datasets(names: Any, catalog: CatalogProtocol) -> dict[str, AtomicDataset]:
    datasets = {name: catalog.get(name) for name in names}
    return {name: data for name, data in datasets.items() if isinstance(data, AtomicDataset)}


def settled_versions(names: Any, catalog: CatalogProtocol) -> dict[str, str]:
    """The version that this run has built or reused, for each of the datasets that has one."""
    datasets = stored_datasets(names, catalog).items()
    return {name: data.pinned_version for name, data in datasets if data.pinned_version}


def _check_sources(pipeline: Pipeline, catalog: CatalogProtocol) -> None:
    faults = []
    for name in sorted(pipeline.inputs()):
        source = catalog.get(name)
        if not isinstance(source, SourceDataset):
            continue
        if source.path and not source.exists():
            faults.append(f"{source.parameter} is {source.path}, which does not exist.")
        elif source.required and not source.path and catalog.load("params:data.source") == "files":
            faults.append(f"{source.parameter} is not set. Add --params {source.parameter}=FOLDER.")
    if faults:
        raise InputError("\n".join(faults))


def _quick_nodes_first(pipeline: Pipeline) -> Iterator[Node]:
    waiting, parents = pipeline.nodes, pipeline.node_dependencies
    while waiting:
        ready = [node for node in waiting if parents[node].isdisjoint(waiting)]
        node = min(ready, key=lambda node: SLOW in node.tags)
        waiting.remove(node)
        yield node
