"""Progress of long work: a bar in a terminal, an occasional log line elsewhere."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

import rich
import rich.progress

Item = TypeVar("Item")
_SECONDS_BETWEEN_LINES = 20

logger = logging.getLogger(__name__)


def track(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    console = rich.get_console()
    if console.is_terminal:
        yield from rich.progress.track(items, description, total, console=console, transient=True)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            logger.info("%s: %d of %d", description, done, total)
            last_line = time.monotonic()
