"""Learning settings: everything, besides the rows and the roles of columns, that decides the tree."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from bigtree.builder.criteria import CRITERIA
from bigtree.errors import BigtreeError, suggestion
from bigtree.pruning import METHODS

PRESETS = {"sliq": {"criterion": "gini", "prune": "mdl"}}
TASKS = ["classification"]
_MAX_COUNT = 2**53


@dataclass(frozen=True)
class Settings:
    algorithm: str
    criterion: str
    prune: str
    max_depth: int | None
    min_samples_split: int | float
    min_samples_leaf: int | float

    @classmethod
    def of(
        cls,
        algorithm: str,
        criterion: str | None,
        prune: str | None,
        max_depth: int | None,
        min_samples_split: int | float,
        min_samples_leaf: int | float,
    ) -> "Settings":
        """Check the user's options, and fill in the preset's."""
        preset = PRESETS[choice("algorithm", algorithm, PRESETS)]
        if max_depth is not None and not _is_count(max_depth, least=1):
            raise BigtreeError(f"--max-depth must be a whole number of at least 1, not {max_depth!r}.")
        return cls(
            algorithm,
            choice("criterion", preset["criterion"] if criterion is None else criterion, CRITERIA),
            choice("prune", preset["prune"] if prune is None else prune, METHODS),
            None if max_depth is None else int(max_depth),
            _count_or_share("min-samples-split", min_samples_split, least=2),
            _count_or_share("min-samples-leaf", min_samples_leaf, least=1),
        )


def in_rows(count_or_share: int | float, rows: int) -> int:
    return count_or_share if isinstance(count_or_share, int) else math.ceil(count_or_share * rows)


def choice(option: str, value: Any, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise BigtreeError(f"--{option} {value} is not supported; {suggestion(str(value), known)}")
    return value


def _is_count(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) < _MAX_COUNT


def _count_or_share(option: str, value: Any, least: int) -> int | float:
    if _is_count(value, least):
        return int(value)
    # As in scikit-learn, all of the rows is a minimum that a split can meet, but a leaf cannot.
    if (
        isinstance(value, Real)
        and not isinstance(value, Integral)
        and (0 < float(value) < 1 or value == least - 1 == 1)
    ):
        return float(value)
    raise BigtreeError(f"--{option} must be a whole number of at least {least}, or a fraction below 1, not {value!r}.")
