"""Signs that a tree has learned something that will not hold on new rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from bigtree.data.columns.date_parts import has_parts
from bigtree.data.columns.trained import TrainedColumn
from bigtree.export.wording import percent_text
from bigtree.lists.keys import Codec, TickCodec
from bigtree.lists.subset import Subset, SubsetBlock
from bigtree.runtime.workers import Workers
from bigtree.tree.model import Model

_NEARLY_ALL = 0.95  # of the impurity
_MOST_TERMS = 3  # columns from which a target seems to be computed
_WEAKEST_TERM = 5  # Each removes so many times what they all leave, so that none is there by chance.
_ROWS_PER_SPLIT = 10  # More splits than this allows can fit any noise.
_FEW_ROWS = 30
_RISING_ROWS = 1000  # for each new start, as where each file counts on its own or the files are out of order


def row_numbers(codecs: dict[TrainedColumn, Codec], everything: Subset, workers: Workers) -> set[str]:
    """Return the names of the integer columns that rise from row to row, or that have as many values as rows."""
    rows = everything.table.rows
    integers = {
        number: (column.name, codec.largest)
        for number, (column, codec) in enumerate(codecs.items())
        if pa.types.is_integer(column.dtype) and isinstance(codec, TickCodec) and rows >= _FEW_ROWS
        if codec.largest >= min(rows, _RISING_ROWS) // 2  # With fewer values, it must start anew too often.
    }
    if not integers:
        return set()
    rising = np.all(workers.scan(partial(_always_rise, list(integers)), everything.blocks), axis=0)
    return {name for (name, values), rises in zip(integers.values(), rising, strict=True) if rises or values == rows}


def likely_leaks(model: Model, row_number_names: set[str]) -> dict[str, str]:
    """Return the tested columns that are dates, look like row numbers or explain nearly all, each with the reason."""
    tested, reasons = model.tested_features.values(), {}
    taken_apart = {feature.date_part.column for feature in model.features if feature.date_part}
    for column in tested:
        if has_parts(column.dtype) and not column.categorical:
            advice = "" if column.name in taken_apart else "; try --date-parts"
            reasons[column.name] = f"an absolute date, and all later rows will fall on one side of it{advice}"
    reasons |= {column.name: "it looks like a row number" for column in tested if column.name in row_number_names}

    numbers, share = _deciding_features(model)
    names = [model.features[number].name for number in numbers]
    for name in names:
        others = " and ".join(other for other in names if other != name)
        reason = f"{f'with {others} it' if others else 'it alone'} removes {percent_text(share)} of the impurity"
        reasons[name] = f"{reason}; {reasons[name]}" if name in reasons else reason
    return reasons


def _deciding_features(model: Model) -> tuple[list[int], float]:
    """Return the features that remove nearly all impurity while others are at hand, and the share that they remove.

    It is the root's feature alone or, in regression, a few, such as the terms of a sum. Classes often follow honestly
    from a few columns.
    """
    if model.boosting:  # Its held-out loss stands for the impurity.
        losses, shares = model.boosting.held_out_losses or [0], model.overview.importances
        share = (1 - min(losses) / losses[0]) * shares.max() if losses[0] and len(shares) > 1 else 0
        return [int(shares.argmax())] * int(share >= _NEARLY_ALL), share
    nodes = model.nodes
    if len(nodes) == 1 or len(model.features) == 1 or model.experiment:
        return [], 0
    shares, tests_root_column = nodes.gain / nodes.stats.loss[0], nodes.feature == nodes.feature[0]
    if (alone := shares[tests_root_column & nodes.reachable(tests_root_column)].sum()) >= _NEARLY_ALL:
        return [nodes.feature[0]], alone
    if not model.is_regression:
        return [], 0
    splits, most = np.flatnonzero(nodes.branches), int(nodes.stats.rows[0]) // _ROWS_PER_SPLIT
    splits = splits[np.argpartition(-shares[splits], min(most, len(splits) - 1))[:most]]
    by_feature = np.bincount(nodes.feature[splits], shares[splits], len(model.features))
    best = np.argsort(-by_feature)[: min(_MOST_TERMS, len(model.features) - 1)]
    for terms in (best[:count] for count in range(2, len(best) + 1)):
        together = by_feature[terms].sum()
        if together >= _NEARLY_ALL and by_feature[terms[-1]] > _WEAKEST_TERM * (1 - together):
            return terms.tolist(), together
    return [], 0


def _always_rise(columns: list[int], blocks: Sequence[SubsetBlock]) -> list[bool]:
    return [_always_rises(column, blocks) for column in columns]


def _always_rises(column: int, blocks: Sequence[SubsetBlock]) -> bool:
    """Return whether a column's keys rise from row to row in some blocks, but for a few new starts."""
    falls, rows = 0, 0
    for keys in (subset_block.block.keys[column].load() for subset_block in blocks):
        falls, rows = falls + int((keys[1:] <= keys[:-1]).sum()), rows + len(keys)
        if falls > rows // _RISING_ROWS:
            return False
    return True
