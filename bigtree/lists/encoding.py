"""Encode Parquet rows as blocks of keys, once for every tree that is grown on them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bigtree.data.columns.types import to_floats
from bigtree.lists.keys import CategoryCodec, Codec
from bigtree.lists.labelled import KeptRows, LabelledRows, LeafFinder
from bigtree.lists.randomness import fingerprints
from bigtree.runtime.workers import Distributed, Workers, interleaved, round_robin
from bigtree.storage.journal import Journal
from bigtree.storage.store import Store, Stored

GROUP_TYPE = np.uint16  # Groups are told apart by a hash. Those that share one stay together, which does no harm.
_SPANS_PER_STEP = 64  # of the journal
_TASKS_PER_THREAD = 8
_SPANS_PER_THREAD = 16

ColumnReader = Callable[[KeptRows], Iterator[np.ndarray]]


class _Written(NamedTuple):
    """One column of one block and, if it holds keys, how many of them are missing."""

    array: Stored
    nulls: int


class TableBlock(NamedTuple):
    """Consecutive rows of the table, as a stored array of shape (rows,) for each column.

    Attributes:
        span: The rows of the span that it was read from, which can be read again with their original values.
        place: A number that no other block of the table has.
        keys: The keys of each feature.
        targets: For each target, its values in regression, or else its classes counted from 0.
        weights: The rows' weights, if they have any.
        counts: For how many rows each stands, as doubles, if the table has a count column.
        groups: A hash of each row's group, if the table has a group column.
        nulls: For each feature, how many rows lack it.
        leaves: Each row's leaf in a saved tree, if the table was read for one.
        periods: Each row's period, if the table was read for folds that follow time.
    """

    span: LabelledRows
    place: int
    keys: list[Stored]
    targets: list[Stored]
    weights: Stored | None
    counts: Stored | None
    groups: Stored | None
    nulls: list[int]
    leaves: Stored | None = None
    periods: Stored | None = None

    @property
    def rows(self) -> int:
        """The number of rows."""
        return self.targets[0].size


class EncodedTable(NamedTuple):
    """What is known of a table whose rows have been read into blocks.

    Attributes:
        data: The rows that were read.
        rows: How many of them were kept.
        codecs: The codec of each feature by name, in the order of the blocks' keys.
    """

    data: LabelledRows
    rows: int
    codecs: dict[str, Codec]
    has_groups: bool

    @property
    def has_counts(self) -> bool:
        """Whether its rows stand for several each."""
        return self.data.weighting.count is not None


class _Layout(NamedTuple):
    """How many of a block's arrays hold features and targets, and which others follow those."""

    features: int
    targets: int
    has_weights: bool
    has_counts: bool
    has_leaves: bool
    has_periods: bool

    def blocks(self, span: LabelledRows, by_reader: Sequence[Sequence[_Written]]) -> list[TableBlock]:
        """Return the blocks of a span, given what each reader has written."""
        by_block = enumerate(zip(*by_reader, strict=True), span.source.row_groups[0].start)
        return [self._block(span, place, columns) for place, columns in by_block]

    def _block(self, span: LabelledRows, place: int, columns: Sequence[_Written]) -> TableBlock:
        arrays = (column.array for column in columns)
        return TableBlock(
            span,
            place,
            keys=list(islice(arrays, self.features)),
            targets=list(islice(arrays, self.targets)),
            weights=next(arrays) if self.has_weights else None,
            counts=next(arrays) if self.has_counts else None,
            leaves=next(arrays) if self.has_leaves else None,
            periods=next(arrays) if self.has_periods else None,
            groups=next(arrays, None),
            nulls=[column.nulls for column in columns[: self.features]],
        )


def encode_table(
    data: LabelledRows,
    classes: list[pa.Array] | None,
    codecs: dict[str, Codec],
    group: str | None,
    block_rows: int,
    store: Store,
    journal: Journal,
    workers: Workers,
    finder: LeafFinder | None = None,
    periods: LeafFinder | None = None,
) -> Distributed[TableBlock]:
    """Read every column into blocks of at most `block_rows` rows, which stay with the workers that read them.

    `classes` has each target's sorted classes, or is None in regression. `group` names the group column, if any.
    With a `finder`, each row's leaf is kept too, and with `periods` its period.

    Raises:
        BeyondExtent: A codec has no key for some value.
    """
    readers: list[ColumnReader] = [
        partial(_read_encoded, name, codec.encode, indexed=True) for name, codec in codecs.items()
    ]
    for name, target_classes in zip(data.targets, classes or [None] * len(data.targets), strict=True):
        readers.append(partial(_read_encoded, name, partial(_encode_target, target_classes)))
    if has_weights := data.weighting.weight is not None or data.node_weights is not None:
        readers.append(KeptRows.weights)
    if has_counts := data.weighting.count is not None:
        readers.append(KeptRows.counts)
    readers += [partial(KeptRows.leaves, finder=each) for each in (finder, periods) if each]
    if group is not None:
        readers.append(partial(_read_encoded, group, _encode_groups))

    layout = _Layout(len(codecs), len(data.targets), has_weights, has_counts, bool(finder), bool(periods))
    # Threads can share out one span's columns. A cluster's workers need enough spans to get even shares.
    even_rows = block_rows if workers.share_memory else data.source.rows // (_SPANS_PER_THREAD * workers.threads)
    spans = [data.only([span]) for span in data.source.spans(min(block_rows, max(even_rows, block_rows // 4, 1)))]
    if not workers.share_memory:
        with workers.progress.phase("reading", data.source.rows):
            read_whole = partial(_read_blocks, layout, readers, block_rows, store)
            return workers.load(read_whole, spans, [span.source.rows for span in spans])
    blocks = list[TableBlock]()
    for first in range(0, len(spans), _SPANS_PER_STEP):
        some = spans[first : first + _SPANS_PER_STEP]
        read = partial(_read_spans, readers, block_rows, some, workers)
        for span, by_reader in zip(
            some, journal.within("keys", first).recall_or_compute([_Written], store, read), strict=True
        ):
            blocks += layout.blocks(span, by_reader)
    return blocks


def _read_encoded(
    name: str, encode: Callable[[pa.Array], np.ndarray], reader: KeptRows, indexed: bool = False
) -> Iterator[np.ndarray]:
    """Return one column of a span, encoded batch by batch."""
    return map(encode, reader.column(name, indexed))


def _encode_target(classes: pa.Array | None, array: pa.Array) -> np.ndarray:
    """Return a target's class numbers, or its values as floats if it has no classes."""
    if classes is None:
        return to_floats(array, array.type) + 0.0  # turns -0.0 into 0.0
    return (CategoryCodec(classes).encode(array) - 1).astype(np.uint16)


def _encode_groups(array: pa.Array) -> np.ndarray:
    return fingerprints(array).astype(GROUP_TYPE)


def _read_blocks(
    layout: _Layout, readers: list[ColumnReader], block_rows: int, store: Store, span: LabelledRows
) -> list[TableBlock]:
    """Read all columns of a span in one task, so that they lie on one worker of a cluster."""
    return layout.blocks(span, _read_span(block_rows, store, (span, readers)))


def _read_spans(
    readers: list[ColumnReader], block_rows: int, spans: list[LabelledRows], workers: Workers, store: Store
) -> list[list[list[_Written]]]:
    """Read some spans on threads that may share out a span's columns, and return [span][reader][block] the arrays."""
    with workers.progress.phase("reading", sum(span.source.rows for span in spans)):
        chunks = round_robin(readers, math.ceil(_TASKS_PER_THREAD * workers.threads / len(spans)))
        tasks = [(span, chunk) for span in spans for chunk in chunks]
        results = iter(workers.map(partial(_read_span, block_rows, store), tasks))
    return [interleaved(list(islice(results, len(chunks)))) for _ in spans]


def _read_span(
    block_rows: int, store: Store, task: tuple[LabelledRows, Sequence[ColumnReader]]
) -> list[list[_Written]]:
    """Return the blocks of each reader."""
    span, readers = task
    even_rows = math.ceil(span.source.rows / math.ceil(span.source.rows / block_rows))
    with span.reader(span.source.row_groups) as reader:
        return [[_write(store, block) for block in _rebatch(read(reader), even_rows)] for read in readers]


def _write(store: Store, block: np.ndarray) -> _Written:
    """Store an array, and count its missing keys."""
    holds_keys = block.dtype.kind == "u"
    return _Written(store.put(block), nulls=len(block) - int(np.count_nonzero(block)) if holds_keys else 0)


def _rebatch(arrays: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Yield the same items in arrays of `size` items. Only the last array may be shorter."""
    held: list[np.ndarray] = []
    room = size
    for array in arrays:
        while len(array) >= room:
            yield np.concatenate([*held, array[:room]])
            array, held, room = array[room:], [], size
        held.append(array)
        room -= len(array)
    if room < size:
        yield np.concatenate(held)
