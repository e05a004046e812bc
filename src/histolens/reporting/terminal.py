"""Tables and lines in the terminal. Users' text is never read as markup."""

import rich
from rich import box
from rich.table import Column, Table
from rich.text import Text


def print_table(header: list[str], rows: list[list[str]]) -> None:
    console = rich.get_console()
    columns = [Column(Text(name)) for name in header]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(Text, row))
    # Folding a number or a verdict would be worse than a long line.
    table.width = console.measure(table, options=console.options.update_width(400)).maximum
    console.print(table, crop=False)


def say(text: str, style: str = "") -> None:
    rich.get_console().print(Text(text, style), soft_wrap=True)
