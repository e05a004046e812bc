"""From a concept's scores to a verdict in plain words."""

from typing import Any

from histolens.explain.options import RelevanceOptions

INFLUENTIAL = ("raises", "lowers")
ENCODED = (*INFLUENTIAL, "explained by others", "no clear effect")
_GROUPS_TO_RULE_OUT = 10
_SMALL_R2 = 0.1
_SHARE_THAT_SURVIVES = 0.5


def verdict(row: Any, options: RelevanceOptions) -> tuple[str, str]:
    """The verdict on one row of scores, and the reason for it."""
    if row.constant:
        return "constant", "it has the same value in every window"
    if not row.tested:
        return "inconclusive", "it is known in too few groups, or varies only between strata"
    if row.p_encoded_corrected <= options.alpha and row.r2 > 0:
        return _influence(row, options)
    if row.groups < _GROUPS_TO_RULE_OUT:
        return "inconclusive", f"{row.groups} groups are too few to tell if it is encoded"
    if row.r2_high < _SMALL_R2:
        return "not encoded", f"held-out R² is clearly under {_SMALL_R2}"
    return "inconclusive", "there is no clear evidence that it is encoded, or that it is not"


def _influence(row: Any, options: RelevanceOptions) -> tuple[str, str]:
    alone = row.p_effect_corrected <= options.alpha and abs(row.effect) >= options.negligible_effect
    sizeable = abs(row.adjusted) >= options.negligible_effect
    goes = abs(row.adjusted) < _SHARE_THAT_SURVIVES * abs(row.effect)
    holds = row.p_adjusted_corrected <= options.alpha or (
        alone and row.adjusted * row.effect > 0 and row.p_adjusted <= options.alpha
    )
    if holds and sizeable and not goes:
        return "raises" if row.adjusted > 0 else "lowers", "with the other concepts held fixed"
    if alone and (goes or not sizeable or row.adjusted * row.effect < 0):
        return "explained by others", "most of its effect goes when the others are held fixed"
    if alone:
        return "no clear effect", "its effect cannot be told apart from the other concepts'"
    if max(abs(row.effect), abs(row.adjusted)) < options.negligible_effect:
        return "no clear effect", "it is encoded, but its effect is negligible"
    return "no clear effect", "it is encoded, but its effect could be chance"
