"""From Parquet to the root shard."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from bigtree.data.source import Span
from bigtree.lists.class_list import word_type
from bigtree.lists.keys import CategoryCodec, Codec
from bigtree.lists.labelled import LabelledRows
from bigtree.lists.shard import Shard, numbered_blocks
from bigtree.runtime.workers import Workers, deal
from bigtree.storage.journal import Journal
from bigtree.storage.store import Store, Stored

_SPANS_PER_STEP = 64

Columns = dict[str, list[Stored]]  # [name][block]


def ingest(
    data: LabelledRows, codecs: dict[str, Codec], block_rows: int, store: Store, journal: Journal, workers: Workers
) -> Shard:
    """Stream every column into blocks of keys."""
    spans, classes = data.source.spans(block_rows), data.labels.classes
    codecs = {data.target: _LabelCodec(classes), **codecs}
    pieces, counts = [], np.zeros((1, len(classes)), np.int64)
    for first in range(0, len(spans), _SPANS_PER_STEP):
        some = spans[first : first + _SPANS_PER_STEP]
        read = partial(_read_spans, data, codecs, block_rows, some, workers)
        columns, more_counts = journal.within("keys", first).step([], store, read)
        pieces += [(labels, keys) for labels, *keys in zip(*columns.values(), strict=True)]
        counts += more_counts
    return Shard(numbered_blocks(pieces), counts, depth=0)


class _LabelCodec(CategoryCodec):
    """Labels count from 0, since none is missing. They are the class list of the root."""

    def encode(self, array: pa.Array) -> np.ndarray:
        return (super().encode(array) - 1).astype(word_type(1, len(self.values)))


def _read_spans(
    data: LabelledRows, codecs: dict[str, Codec], block_rows: int, spans: list[Span], workers: Workers, store: Store
) -> tuple[Columns, np.ndarray]:
    with workers.progress.phase("reading", sum(group.rows for span in spans for group in span)):
        hands = deal(list(codecs), -(-8 * workers.threads // len(spans)))
        tasks = [(data.only([span]), span, {name: codecs[name] for name in names}) for span in spans for names in hands]
        columns: Columns = {name: [] for name in codecs}
        for result in workers.map(partial(_read_span, block_rows, store), tasks):
            for name, blocks in result.items():
                columns[name] += blocks
        counts = workers.map(partial(_count_classes, len(data.labels.classes)), workers.shares(columns[data.target]))
    return columns, sum(counts, np.zeros(len(data.labels.classes), np.int64))


def _read_span(block_rows: int, store: Store, task: tuple[LabelledRows, Span, dict[str, Codec]]) -> Columns:
    data, span, codecs = task
    rows = sum(group.rows for group in span)
    even_rows = -(-rows // -(-rows // block_rows))
    with data.source.reader(span) as reader:
        return {
            name: [store.put(keys) for keys in _recut(map(codec.encode, data.column(reader, name)), even_rows)]
            for name, codec in codecs.items()
        }


def _count_classes(classes: int, blocks: Sequence[Stored]) -> np.ndarray:
    return np.sum([np.bincount(labels.load(), minlength=classes) for labels in blocks], axis=0)


def _recut(arrays: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same items in arrays of one size, but for the last."""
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
