"""From Parquet to the root shard."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from bigtree.data.source import Span
from bigtree.errors import BigtreeError
from bigtree.lists.class_list import word_type
from bigtree.lists.keys import CategoryCodec, Codec
from bigtree.lists.labelled import LabelledRows
from bigtree.lists.shard import Shard, numbered_blocks
from bigtree.lists.store import Store, Stored
from bigtree.workers import Workers


def ingest(data: LabelledRows, codecs: dict[str, Codec], block_rows: int, store: Store, workers: Workers) -> Shard:
    """Stream every column into blocks of keys."""
    spans = data.source.spans(block_rows)
    codecs = {data.target: _LabelCodec(data.classes), **codecs}
    hands = workers.shares(list(codecs), per_thread=2 if len(spans) < 4 * workers.threads else 1)
    tasks = [(span, names) for span in spans for names in hands]
    columns: dict[str, list[Stored]] = {name: [] for name in codecs}
    for result in workers.map(partial(_read_span, data, codecs, block_rows, store), tasks):
        for name, blocks in result.items():
            columns[name] += blocks

    pieces = [(labels, keys) for labels, *keys in zip(*columns.values(), strict=True)]
    counts = sum(np.bincount(labels.load(), minlength=len(data.classes)) for labels, _ in pieces)
    if np.sum(counts) != data.rows:
        raise BigtreeError("The data changed while it was being read; run again once it is complete.")
    return Shard(numbered_blocks(pieces), np.atleast_2d(counts), depth=0)


class _LabelCodec(CategoryCodec):
    """Labels count from 0, since none is missing. They are the class list of the root."""

    def encode(self, array: pa.Array) -> np.ndarray:
        return (super().encode(array) - 1).astype(word_type(1, len(self.values)))


def _read_span(
    data: LabelledRows, codecs: dict[str, Codec], block_rows: int, store: Store, task: tuple[Span, Sequence[str]]
) -> dict[str, list[Stored]]:
    span, names = task
    rows = sum(group.rows for group in span)
    even_rows = -(-rows // -(-rows // block_rows))
    with data.source.reader(span) as reader:
        return {
            name: [store.put(keys) for keys in _recut(map(codecs[name].encode, data.column(reader, name)), even_rows)]
            for name in names
        }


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
