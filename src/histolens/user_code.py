"""The user's own functions and models, named in the configuration as ``module:name``."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from histolens.errors import InputError


def import_user_code(path: str) -> Callable[..., Any]:
    try:
        return resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import {path!r}: {error}. Write it as module:name, with the module in the "
            "project's src folder or on PYTHONPATH."
        ) from error
