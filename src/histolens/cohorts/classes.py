"""Which of two classes is the positive one."""

from collections.abc import Iterable

from histolens.errors import InputError, listing

NEGATIVE = frozenset({"0", "normal", "benign", "negative", "non-tumor", "non-tumour", "false"})
POSITIVE = frozenset({"1", "tumor", "tumour", "malignant", "positive", "true"})


def order_classes(names: Iterable[str], positive: str | None, where: object) -> tuple[str, str]:
    """The negative and the positive class, in lower case. Sort order never decides."""
    classes = sorted({name.casefold() for name in names})
    if len(classes) != 2:
        raise InputError(
            f"{where} needs exactly two classes but has {len(classes)}: {listing(classes)}."
        )
    for negative, candidate in (classes, classes[::-1]):
        if positive is None and negative in NEGATIVE and candidate in POSITIVE:
            return negative, candidate
        if positive is not None and candidate == positive.casefold():
            return negative, candidate
    stated = "" if positive is None else f", and {positive!r} is neither"
    raise InputError(
        f"The classes in {where} are {classes[0]!r} and {classes[1]!r}{stated}. "
        "Name the positive one with cohort.positive_class."
    )
