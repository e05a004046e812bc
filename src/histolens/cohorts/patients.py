"""Patient and centre ids from file names."""

import re
from collections.abc import Iterable

from histolens.errors import InputError

# Camelyon17 patients, Camelyon16 slides (before coordinates), TCGA participants, BreakHis cases.
_PUBLIC_IDS = re.compile(
    r"(patient_\d+)|\b((?:tumor|normal|test)_\d{3})(?=[_-])|(TCGA-\w\w-\w{4})"
    r"|SOB_[BM]_[A-Z]+-\d+-(\d+)",
    re.IGNORECASE,
)


def one_spelling(patients: Iterable[str]) -> dict[str, str]:
    """A spreadsheet turns 007 into 7, perhaps in some rows only. Joining them can never leak."""
    first: dict[str, str] = {}
    return {name: first.setdefault(name.lstrip("0"), name) for name in sorted(set(patients))}


def patient_in_name(name: str, pattern: str | None = None) -> str | None:
    """The id that the user's pattern finds (its last group, or all of it), or a public set's id."""
    match = re.search(pattern or _PUBLIC_IDS, name)
    if match:
        return match.group(match.lastindex or 0).casefold()
    if pattern:
        raise InputError(
            f"The pattern {pattern!r} finds nothing in {name!r}. It must fit every path."
        )
    return None
