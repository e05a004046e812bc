"""What a pipeline has to say at the end of a run: printed, reported, and logged to MLflow."""

from typing import NotRequired, TypedDict


class TextTable(TypedDict):
    title: str
    header: list[str]
    rows: list[list[str]]


class Conclusion(TypedDict):
    """A finding in a plain sentence, and how far it can be trusted."""

    text: str
    trust: str


class Summary(TextTable):
    """Stored as JSON in a dataset whose name ends in ``_summary``.

    `conclusions` open the report, `findings` are notes under the table, and `details` close it.
    """

    conclusions: list[Conclusion]
    findings: list[str]
    metrics: dict[str, float]
    details: NotRequired[list[TextTable]]


def beats_chance(quality: dict[str, float]) -> bool:
    """Whether a classifier's whole interval lies above always naming the larger class."""
    return quality["accuracy_low"] > quality["majority_accuracy"]


def class_in_words(name: str) -> str:
    return f"class {name}" if name.isdigit() else name
