"""Tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from charset_normalizer import from_path

from histolens.errors import InputError, listing

MAX_TABLE_BYTES = 256 * 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets write
_SEPARATORS = ",;\t|"
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-"})
_SPELLINGS = {
    decimal: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([{grouping} '\u2019\u00a0\u202f]\d{{3}})+|\d+|(?=[{decimal}]\d))"
        rf"([{decimal}]\d*)?([eE][+-]?\d+)?"
    )
    for decimal, grouping in (".,", ",.")
}


def read_table(path: Path, id_names: Collection[str]) -> pd.DataFrame:
    """The cells as text, indexed by row number, under the first row that names an id column."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_TABLE_BYTES >> 20} MiB")
        if path.suffix.lower() == ".xlsx":
            readings = [
                pd.read_excel(path, header=None, dtype=str, na_filter=False).values.tolist()
            ]
        else:
            text = str(
                from_path(path, threshold=1, cp_isolation=_ENCODINGS, language_threshold=1).best()
                or ""
            )
            readings = [
                list(csv.reader(io.StringIO(text, None), delimiter=mark, skipinitialspace=True))
                for mark in _SEPARATORS
            ]
    except (OSError, ValueError, BadZipFile, csv.Error) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error

    for reading in readings:
        rows = [[cell.strip() for cell in row] for row in reading]
        for number, header in enumerate(rows, start=1):
            if sum(map(bool, header)) > 1 and any(cell.casefold() in id_names for cell in header):
                return _table_below(header, dict(enumerate(rows[number:], number + 1)), path)
    raise InputError(f"{path} needs a header row with one of these columns: {listing(id_names)}.")


def _table_below(header: list[str], rows: dict[int, list[str]], path: Path) -> pd.DataFrame:
    names = [name.casefold() for name in header if name]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"{path} has more than one column called {listing(twice)}.")
    rows = {number: row for number, row in rows.items() if any(row) and row != header}
    for number, row in rows.items():
        if any(row[len(header) :]):
            raise InputError(f"Row {number} of {path} has more cells than the header.")
    padded = [(row + [""] * len(header))[: len(header)] for row in rows.values()]
    return pd.DataFrame(padded, list(rows), header).drop(columns="", errors="ignore")


def parse_numbers(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Text to floats, with the one decimal mark that suits the whole table."""
    cells = cells.map(lambda cell: "" if cell.casefold() in _MISSING else cell.replace("−", "-"))
    misfits = {
        decimal: [
            f"{cell!r} in row {row}, column {column!r}"
            for column in cells
            for row, cell in cells[column].items()
            if cell and not spelling.fullmatch(cell)
        ]
        for decimal, spelling in _SPELLINGS.items()
    }
    decimal = min(misfits, key=lambda mark: len(misfits[mark]))
    if misfits[decimal]:
        raise InputError(f"{path} has cells that are not numbers: {listing(misfits[decimal], 3)}.")
    if not any(misfits.values()) and (unsure := [c for c in cells.to_numpy().flat if "," in c]):
        raise InputError(
            f"In {path}, the comma in {unsure[0]!r} could mark decimals or thousands. "
            "Save the numbers with a decimal point and no thousands mark."
        )
    digits = cells.map(lambda cell: re.sub(rf"[^\deE+\-{decimal}]", "", cell).replace(",", "."))
    return digits.map(lambda cell: float(cell) if cell else np.nan).astype(float)
