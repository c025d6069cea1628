"""A first look at each feature's values, to choose its codec or to leave it out."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from bigtree.data.source import BATCH_ROWS, NotText
from bigtree.data.types import Column, has_ticks, ticks
from bigtree.data.values import DistinctValues
from bigtree.errors import BigtreeError
from bigtree.lists.keys import BEYOND, CategoryCodec, Codec, FloatCodec, RankCodec, TickCodec
from bigtree.lists.labelled import LabelledRows
from bigtree.workers import Workers

# These limits are fixed, so that the tree does not depend on the budget.
FEW_CATEGORIES = 32
MAX_CATEGORIES = 250_000
MAX_CATEGORY_BYTES = 32 << 20

_BYTES_PER_RANKED_VALUE = 160


def choose_codecs(
    data: LabelledRows, columns: list[Column], memory: int, workers: Workers
) -> dict[Column, Codec | str]:
    """Each column's codec or, as text, the reason to leave it out. A task may take `memory` bytes."""
    unknown = [column for column in columns if column.categorical or has_ticks(column.dtype)]
    shares = workers.map(partial(_survey, data, memory), workers.shares(unknown, per_thread=2))
    found = {column: codec for share in shares for column, codec in share.items()}
    return {column: found.get(column) or FloatCodec(column.dtype.byte_width) for column in columns}


class _Categories:
    def __init__(self, column: Column) -> None:
        self._distinct = DistinctValues(column.dtype, MAX_CATEGORIES, MAX_CATEGORY_BYTES)

    def add(self, array: pa.Array) -> str | None:
        self._distinct.add(array)
        return self._too_many() if self._distinct.overflowed else None

    def codec(self) -> Codec | str:
        values = self._distinct.sorted()
        if values is None:
            return self._too_many()
        if FEW_CATEGORIES < len(values) == self._distinct.present:
            return "an identifier or free text: no value repeats"
        return CategoryCodec(values) if len(values) else "always missing"

    @staticmethod
    def _too_many() -> str:
        return f"an identifier or free text: over {MAX_CATEGORIES:,} values or {MAX_CATEGORY_BYTES >> 20} MiB of them"


class _Extent:
    def __init__(self, column: Column) -> None:
        self._extremes: list[int] = []
        self._step = 0 if pa.types.is_decimal(column.dtype) else 1

    def add(self, array: pa.Array) -> None:
        if len(values := ticks(array.drop_null())):
            extremes = [*self._extremes, int(values.min()), int(values.max())]
            self._extremes = [min(extremes), max(extremes)]
            if self._step != 1:  # A wide decimal type mostly pads its values with zeros.
                self._step = math.gcd(self._step, int(np.gcd.reduce(values)))

    def codec(self) -> Codec | str:
        if not self._extremes:
            return "always missing"
        lowest, highest = self._extremes
        step = max(self._step, 1) if max(-lowest, highest) >= 2**63 else 1
        return TickCodec(lowest, step, (highest - lowest) // step + 1)


def _survey(data: LabelledRows, memory: int, columns: Sequence[Column]) -> dict[Column, Codec | str]:
    tallies = {column: _Categories(column) if column.categorical else _Extent(column) for column in columns}
    found: dict[Column, Codec | str] = {}
    for span in data.source.spans(BATCH_ROWS):
        with data.source.reader(span) as reader:
            for column, tally in list(tallies.items()):
                try:
                    reason = next(filter(None, map(tally.add, data.column(reader, column.name))), None)
                except NotText:
                    reason = "binary, not text"
                if reason:
                    found[column] = reason
                    del tallies[column]
    for column, tally in tallies.items():
        codec = tally.codec()
        too_wide = isinstance(codec, TickCodec) and codec.largest >= int(BEYOND)
        found[column] = _rank_codec(data, column, memory) if too_wide else codec
    return found


def _rank_codec(data: LabelledRows, column: Column, memory: int) -> RankCodec:
    distinct = DistinctValues(column.dtype, memory // _BYTES_PER_RANKED_VALUE, memory)
    for batch in data.source.batches([column.name]):
        distinct.add(batch[column.name])
        if distinct.overflowed:
            break
    if (values := distinct.sorted()) is None:
        raise BigtreeError(
            f"Column {column.name!r} has more than 19 significant digits, and too many different values to rank "
            "in memory; round it, or raise --memory."
        )
    return RankCodec(ticks(values))
