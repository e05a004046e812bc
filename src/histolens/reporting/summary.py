"""What a pipeline has to say at the end of a run: printed, and logged to MLflow."""

from typing import TypedDict


class Summary(TypedDict):
    """Stored as JSON in a dataset whose name ends in ``_summary``."""

    title: str
    header: list[str]
    rows: list[list[str]]
    findings: list[str]
    metrics: dict[str, float]
