"""Subsets of the encoded table's rows, such as a fold or the rows that are held out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, groupby, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bigtree.data.parquet.column_stream import small_batches
from bigtree.data.rows import STRIPE_ROWS, Readable, Rows, Weighting
from bigtree.lists.encoding import EncodedTable, TableBlock
from bigtree.lists.keys import MISSING, CategoryCodec, Codec
from bigtree.lists.randomness import splitmix64
from bigtree.runtime.workers import Distributed, Result, Workers
from bigtree.storage.store import Stored

ROW_NUMBER = "\0row number"  # No column that Arrow reads has such a name.
_COUNT = "\0count"
_TURNS = 8
_SAMPLE_BATCH = 1 << 12  # rows
_MOST_JOINED = 8  # small batches. Each that is held keeps the allocator from reusing the room of a whole one.

_Texts = dict[str, tuple[int, pa.Array]]


class SubsetBlock(NamedTuple):
    """The rows of one block that belong to a subset.

    A draw (see `draws.py`) has put each row on a side, such as a fold. The subset takes one side, or all the others.

    Attributes:
        sides: The side of each row of the block, or None if the subset takes every row.
        side: The side that the subset takes or, if `others` is set, leaves out.
        others: The number of sides if the subset takes all but `side`, and otherwise 0.
        copies: How many of each row's copies the subset has, if a draw has divided those of a table with counts.
    """

    block: TableBlock
    sides: Stored | None = None
    side: int = 0
    others: int = 0
    copies: Stored | None = None

    @property
    def is_whole(self) -> bool:
        """Whether the subset has all of the block."""
        return self.sides is None and self.copies is None

    def counts(self) -> np.ndarray | None:
        """Return for how many of the subset's rows each chosen row stands, or None if the table has no counts."""
        stored = self.copies or self.block.counts
        return stored.load() if stored else None

    def chosen(self) -> np.ndarray:
        """Return the mask of the block's rows that belong to the subset, shape (rows,)."""
        if self.sides is None:
            return self.copies.load() > 0 if self.copies else np.ones(self.block.rows, bool)
        sides = self.sides.load()
        if self.others:  # A row that took no part in the draw has the number after the last side.
            return (sides != self.side) & (sides < self.others)
        return sides == self.side


@dataclass(frozen=True)
class Subset:
    """Some of the rows of an encoded table. It shares the table's keys, and copies none.

    Attributes:
        blocks: Its rows in each block of the table.
        draws: The settings of the draws that made it, which tell it from other subsets in the journal.
    """

    table: EncodedTable
    blocks: Distributed[SubsetBlock]
    draws: tuple = ()

    @classmethod
    def whole(cls, table: EncodedTable, blocks: Distributed[TableBlock], workers: Workers) -> "Subset":
        """Return the subset that has every row of a table."""
        return cls(table, workers.derive(SubsetBlock, blocks))

    def rows(self, workers: Workers) -> Rows:
        """Return the rows with their original values, so that a tree treats them just as it would new rows."""
        return _SubsetRows([], self._weighting, subset=self, workers=workers)

    def first_rows(self, workers: Workers) -> Distributed[int]:
        """Return, for each block, how many of the subset's rows come before it."""
        return workers.derive(partial(_first_row, self._rows_before(workers)), self.blocks)

    def numbered_rows(self, one_in: int, workers: Workers) -> Rows:
        """Return a random one of every so many consecutive rows. Each has its number in the column `ROW_NUMBER`."""
        return _SubsetRows([], self._weighting, subset=self, workers=workers, numbering=self.numbering(one_in, workers))

    def numbering(self, one_in: int, workers: Workers) -> "Numbering":
        """Return what takes a random one of every so many consecutive rows."""
        return Numbering(self._rows_before(workers), one_in)

    @property
    def _weighting(self) -> Weighting:
        return Weighting(self.table.data.weighting.weight, _COUNT if self.table.has_counts else None)

    def _rows_before(self, workers: Workers) -> dict[int, int]:
        """Return the subset's rows before each block, by the block's place."""
        places, sizes = zip(*workers.collect(_place_and_size, self.blocks), strict=True)
        return dict(zip(places, accumulate(sizes, initial=0), strict=False))


def _place_and_size(subset_block: SubsetBlock) -> tuple[int, int]:
    return subset_block.block.place, subset_block.block.rows if subset_block.is_whole else int(
        subset_block.chosen().sum()
    )


def _first_row(rows_before: dict[int, int], subset_block: SubsetBlock) -> int:
    return rows_before[subset_block.block.place]


class Numbering(NamedTuple):
    """A subset's rows before each block, by the block's place, and of how many consecutive rows one is taken."""

    rows_before: dict[int, int]
    one_in: int

    def taken(self, first_row: int, chosen: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        """Return the numbers and the mask of the taken rows, given the first number and the mask of the subset's."""
        places, mask = np.flatnonzero(chosen), np.zeros_like(chosen)
        runs = np.arange(first_row // self.one_in, (first_row + len(places)) // self.one_in + 1)
        numbers = runs * self.one_in + (splitmix64(0, runs) % self.one_in).astype(np.int64)
        numbers = numbers[(numbers >= first_row) & (numbers < first_row + len(places))]
        mask[places[numbers - first_row]] = True
        return pa.array(numbers), mask


@dataclass(frozen=True, kw_only=True)
class _SubsetRows(Rows):
    """The rows of a subset, which are read by the workers that hold their blocks."""

    subset: Subset
    workers: Workers
    numbering: Numbering | None = None

    def map(self, function: Callable[[Readable], Result], is_slow: bool = False) -> list[Result]:
        """Return the function's result for each thread's chunk of the rows."""
        table, blocks, workers = self.subset.table, self.subset.blocks, self.workers
        task_bytes, texts = table.data.source.task_bytes(len(table.codecs)), text_columns(table.codecs)
        if not isinstance(blocks, list):
            return workers.scan_large(task_bytes, partial(_on_chunk, function, texts, self.numbering), blocks)
        by_span = [list(of_span) for _, of_span in groupby(blocks, _span_start)]
        chunks = [_SubsetChunk(list(chain(*spans)), texts, self.numbering) for spans in workers.chunks(by_span)]
        stripes = table.rows // (self.numbering.one_in if self.numbering else 1) // STRIPE_ROWS
        threads = 1 if table.data.source.is_remote else min(workers.threads, stripes)
        return Rows(chunks, run=partial(workers.map_large, task_bytes), threads=threads).map(function, is_slow)

    def stream(self, function: Callable[[Readable], Iterable[Result]]) -> Iterator[Result]:
        """Yield all that the function yields for the rows, of which a cluster sends a fraction at a time."""
        texts, blocks = text_columns(self.subset.table.codecs), self.subset.blocks
        if isinstance(blocks, list):
            yield from function(_SubsetChunk(blocks, texts))
            return
        for turn in range(_TURNS):
            yield from chain.from_iterable(self.workers.scan(partial(_in_turn, function, texts, turn), blocks))


def _span_start(subset_block: SubsetBlock) -> int:
    """Return the source's number for the first row of a block's span."""
    return subset_block.block.span.source.row_groups[0].start


def _on_chunk(
    function: Callable[[Readable], Result], texts: _Texts, numbering: Numbering | None, blocks: Sequence[SubsetBlock]
) -> Result:
    return function(_SubsetChunk(blocks, texts, numbering))


def _in_turn(
    function: Callable[[Readable], Iterable[Result]], texts: _Texts, turn: int, blocks: Sequence[SubsetBlock]
) -> list[Result]:
    """Return all that a function yields for the spans whose turn it is, which does not depend on their worker."""
    chosen = [subset_block for subset_block in blocks if splitmix64(0, _span_start(subset_block))[0] % _TURNS == turn]
    return list(function(_SubsetChunk(chosen, texts)))


def text_columns(codecs: dict[str, Codec]) -> _Texts:
    """Return each text column's number among the keys, and its categories."""
    return {
        name: (number, codec.values)
        for number, (name, codec) in enumerate(codecs.items())
        if isinstance(codec, CategoryCodec) and codec.values.type == pa.string()
    }


class _SubsetChunk(NamedTuple):
    """The rows of a subset that one task reads.

    Text is rebuilt from its keys, which takes far less memory than reading Parquet's dictionaries.

    Attributes:
        blocks: The subset's rows in all blocks of some spans, in order.
        texts: The result of `text_columns`.
        numbering: Which of the rows are taken, if they are to have numbers.
    """

    blocks: Sequence[SubsetBlock]
    texts: _Texts
    numbering: Numbering | None = None

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Yield batches of these columns."""
        batches = self._with_encoded_text(names)
        for batch in small_batches(_of_even_size(batches) if self.numbering else batches):
            columns = [batch[name].dictionary_decode() if name in self.texts else batch[name] for name in names]
            yield pa.record_batch(columns, names)

    def _with_encoded_text(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Yield batches of these columns, in which text is still dictionary-encoded."""
        for _, of_span in groupby(self.blocks, _span_start):
            blocks = list(of_span)
            span = blocks[0].block.span
            with span.reader(span.source.row_groups) as reader:
                others = reader.batches([name for name in names if name not in (*self.texts, ROW_NUMBER, _COUNT)])
                next_row = self.numbering.rows_before[blocks[0].block.place] if self.numbering else 0
                for subset_block, start, chosen, batch in _by_block(others, blocks):
                    columns = {}
                    if self.numbering:
                        first_row, next_row = next_row, next_row + int(chosen.sum())
                        columns[ROW_NUMBER], chosen = self.numbering.taken(first_row, chosen)
                    if _COUNT in names and (counts := subset_block.counts()) is not None:
                        columns[_COUNT] = pa.array(counts[start : start + len(chosen)][chosen])
                    columns |= zip(batch.schema.names, batch.filter(chosen).columns, strict=True)
                    for name in self.texts.keys() & names:
                        number, values = self.texts[name]
                        keys = subset_block.block.keys[number].slice(start, start + len(chosen)).load()[chosen]
                        indices = pa.array(keys.astype(np.int32) - 1, mask=keys == MISSING)
                        columns[name] = pa.DictionaryArray.from_arrays(indices, values)
                    yield pa.record_batch(columns)


def _of_even_size(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a sample in batches that are large enough to share a forest's trees, and no larger."""
    for first in batches:
        some = [first, *islice(batches, min(_SAMPLE_BATCH // (len(first) + 1), _MOST_JOINED - 1))]
        yield from pa.Table.from_batches(some).combine_chunks().to_batches(2 * _SAMPLE_BATCH)


def _by_block(
    batches: Iterable[pa.RecordBatch], blocks: list[SubsetBlock]
) -> Iterator[tuple[SubsetBlock, int, np.ndarray, pa.RecordBatch]]:
    """Cut a span's batches where its blocks end.

    Yield for each part its block, its first row in that block, the mask of its chosen rows, and the part itself.
    """
    waiting, chosen, start = iter(blocks), np.empty(0, bool), 0
    for batch in batches:
        while batch.num_rows:
            if start == len(chosen):
                subset_block = next(waiting)
                chosen, start = subset_block.chosen(), 0
            rows = min(batch.num_rows, len(chosen) - start)
            yield subset_block, start, chosen[start : start + rows], batch[:rows]
            batch, start = batch[rows:], start + rows
