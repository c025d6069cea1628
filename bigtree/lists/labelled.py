"""Read the rows that are learned from: those with all their targets and a positive weight, or a sample of those."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bigtree.data.columns.values import is_present
from bigtree.data.rows import Weighting
from bigtree.data.sources.source import Source
from bigtree.data.sources.spans import Span, SpanReader, filtered
from bigtree.lists.randomness import shuffled


class Sample(NamedTuple):
    """A random sample of `rows` rows from `among` rows."""

    rows: int
    population: int
    seed: int


class NodeWeights(NamedTuple):
    """Extra row weights that restrict training to the rows that reach one node of a tree.

    Attributes:
        names: The columns that `shares` needs.
        shares: A function that returns how much of each row of a batch reaches the node, shape (rows,).
    """

    names: list[str]
    shares: Callable[[pa.RecordBatch], np.ndarray]


class LeafFinder(NamedTuple):
    """What sends rows to the leaves of a saved tree, or to periods of time.

    Attributes:
        names: The columns that `leaves` needs.
        leaves: A function that returns the leaf of each row of a batch, shape (rows,).
    """

    names: list[str]
    leaves: Callable[[pa.RecordBatch], np.ndarray]


@dataclass(frozen=True)
class LabelledRows:
    """A source, and what decides which of its rows are kept for training.

    Attributes:
        targets: The names of the target columns.
        complete: Whether every row is known to be kept, which saves checking them.
        node_weights: Weights that multiply the rows' own, if only the rows of one node are wanted.
    """

    source: Source
    targets: list[str]
    weighting: Weighting
    sample: Sample | None
    complete: bool = False
    node_weights: NodeWeights | None = None

    def only(self, spans: Iterable[Span]) -> "LabelledRows":
        """Return the same rows with the source limited to these spans."""
        return replace(self, source=self.source.only(spans))

    @contextmanager
    def reader(self, span: Span) -> Iterator["KeptRows"]:
        """Open a reader of a span's kept rows."""
        with self.source.reader(span) as reader:
            yield KeptRows(self, reader, span[0].start)


class KeptRows:
    """A reader of one span's kept rows, which can read them any number of times.

    Attributes:
        unlabelled: The rows that were left out because they lack a target. It is set by reading `targets`.
        weightless: The rows that were left out because their weight or count is zero. It is set in the same way.
        counted: For how many rows the kept ones stand, likewise.
        largest_whole_weight: Their largest weight, or infinity if any is not a whole number, likewise.
    """

    def __init__(self, data: LabelledRows, reader: SpanReader, first_row: int) -> None:
        self._data, self._reader, self._first_row = data, reader, first_row
        self.unlabelled = self.weightless = self.counted = 0
        self.largest_whole_weight = 0.0

    @cached_property
    def _kept(self) -> pa.Array | None:
        """The mask of the span's kept rows, or None if all are known to be kept."""
        return None if self._data.complete else pa.concat_arrays([kept for _, kept in self._batches_with_masks()])

    def targets(self) -> Iterator[pa.RecordBatch]:
        """Yield the target columns of the kept rows, and count the rows that are left out in the same pass."""
        for batch, kept in self._batches_with_masks():
            yield (batch.filter(kept) if kept.false_count else batch).select(self._data.targets)

    def batches(self, names: list[str], indexed: bool = False) -> Iterator[pa.RecordBatch]:
        """Return batches of these columns of the kept rows. `indexed` is as in `SpanReader.batches`."""
        batches = self._reader.batches(list(dict.fromkeys(names)), indexed)
        return batches if self._kept is None else filtered(batches, self._kept)

    def column(self, name: str, indexed: bool = False) -> Iterator[pa.Array]:
        """Return one column of the kept rows, batch by batch. Text that is `indexed` may be dictionary-encoded."""
        return (batch[name] for batch in self.batches([name], indexed))

    def weights(self) -> Iterator[np.ndarray]:
        """Return the weights of the kept rows, batch by batch."""
        return map(self._weigh, self.batches(self._weight_columns or self._data.targets))

    def counts(self) -> Iterator[np.ndarray]:
        """Return the counts of the kept rows, batch by batch."""
        return map(self._data.weighting.counts, self.batches(self._weight_columns))

    def leaves(self, finder: LeafFinder) -> Iterator[np.ndarray]:
        """Return the leaves that the kept rows reach in a saved tree, batch by batch."""
        return map(finder.leaves, self.batches(finder.names or self._data.targets))

    @property
    def _weight_columns(self) -> list[str]:
        """The columns that a row's weight and count depend on."""
        names = self._data.weighting.names
        return names + self._data.node_weights.names if self._data.node_weights else names

    def _weigh(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return the weight of each row of a batch."""
        weighting, node_weights = self._data.weighting, self._data.node_weights
        return weighting.weights(batch) * (node_weights.shares(batch) if node_weights else 1)

    def _weighs_something(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return which of some labelled rows have a weight and a count above 0, and add those to the attributes."""
        weights, counts = self._weigh(batch), self._data.weighting.counts(batch)
        kept = (weights > 0) & (counts > 0)
        self.counted += int(counts[kept].sum())
        largest = weights.max(initial=0) if (weights == np.floor(weights)).all() else np.inf
        self.largest_whole_weight = max(self.largest_whole_weight, float(largest))
        return kept

    def _batches_with_masks(self) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        """Yield batches of the targets and weight columns of all rows, each with the mask of its kept rows."""
        targets, sample, start = self._data.targets, self._data.sample, self._first_row
        for batch in self._reader.batches(list(dict.fromkeys(targets + self._weight_columns))):
            kept = np.ones(batch.num_rows, bool)
            if sample:
                kept = shuffled(np.arange(start, start + batch.num_rows), sample.population, sample.seed) < sample.rows
                start += batch.num_rows
            sampled = int(np.count_nonzero(kept))
            for name in targets:
                kept &= is_present(batch[name])
            labelled = int(np.count_nonzero(kept))
            if self._weight_columns:
                kept[kept] = self._weighs_something(batch.filter(kept))
            self.unlabelled += sampled - labelled
            self.weightless += labelled - int(np.count_nonzero(kept))
            yield batch, pa.array(kept)
