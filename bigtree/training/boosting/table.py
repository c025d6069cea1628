"""The binned rows of a whole table with their scores, in blocks that stay where they were made."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from bigtree.data.rows import Readable, Rows, Weighting
from bigtree.errors import BigtreeError
from bigtree.evaluation.labelled_rows import labelled_batches
from bigtree.lists.bins import ONE_EACH, add_to_bins
from bigtree.lists.subset import Subset, SubsetBlock
from bigtree.runtime.packing import even_slices
from bigtree.runtime.workers import Distributed, Workers, added
from bigtree.storage.store import Store, Stored
from bigtree.training.boosting.columns import Columns
from bigtree.training.boosting.losses import LOSS_BITS, ScoredRows, total_loss
from bigtree.training.boosting.rounds import Rounds, apply_tree
from bigtree.training.boosting.units import Units, whole_weights
from bigtree.training.dataset.subset_summary import SubsetSummary
from bigtree.tree.model import Model

_BLOCK_BYTES, _BLOCK_ROWS = 4 << 20, 1 << 18


class BinnedBlock(NamedTuple):
    """Some consecutive rows.

    Attributes:
        first_row: The number of the first among all rows of its table.
        bins: [column × row]
        weights, counts: Those of the rows, if they have any. A row's weight is that of all its copies.
        scores: [score × row] They are None until a tree has been applied.
    """

    first_row: int
    bins: Stored
    targets: Stored
    weights: Stored | None
    counts: Stored | None
    scores: Stored | None = None

    def load_bins(self) -> np.ndarray:
        """Return the bins [column, row]."""
        return self.bins.load().reshape(-1, self.targets.size)

    def load_scores(self, units: Units) -> np.ndarray:
        """Return a copy of the scores [score, row]."""
        scores = np.empty((len(units.first_scores), self.targets.size), np.float32)
        if self.scores:
            self.scores.read_into(scores.ravel())
        else:
            scores.T[:] = units.first_scores
        return scores

    def scored_rows(self, units: Units) -> ScoredRows:
        """Return all that a loss needs of the rows."""
        weights = self.weights.load() if self.weights else np.ones(self.targets.size, np.float32)
        return ScoredRows(self.targets.load(), weights, scores := self.load_scores(units), np.empty_like(scores))


class Binner(NamedTuple):
    """What turns rows into blocks."""

    columns: Columns
    units: Units
    store: Store

    def of_keys(self, labels: np.ndarray, task: tuple[SubsetBlock, int]) -> list[BinnedBlock]:
        """Bin a block of keys, given the number of its first row, and any classes' labels, with -1 to leave one out."""
        (subset_block, first_row), blocks = task, []
        block, chosen, counts = subset_block.block, subset_block.chosen(), subset_block.counts()
        targets, weights = block.targets[0].load(), block.weights.load() if block.weights else None
        if len(labels):
            chosen &= (targets := labels[targets]) >= 0
        if counts is not None:
            weights = counts if weights is None else counts * weights
        for part in even_slices(block.rows, -(-block.rows // self._block_rows)):
            rows = slice(None) if chosen[part].all() else np.flatnonzero(chosen[part])
            if size := int(chosen[part].sum()):
                bins = np.empty((len(self.columns.bins), size), self.columns.dtype)
                for column, number, found in zip(self.columns.bins, self.columns.numbers, bins, strict=True):
                    found[:] = column.of_keys(block.keys[number].slice(part.start, part.stop).load()[rows])
                arrays = (None if each is None else each[part][rows] for each in (weights, counts))
                blocks.append(self._block(first_row, bins, targets[part][rows], *arrays))
                first_row += size
        return blocks

    def of_values(self, model: Model, weighting: Weighting, chunk: Readable) -> list[BinnedBlock]:
        """Bin some rows of another table. Those of a class that training lacks are left out."""
        blocks = []
        for rows in labelled_batches(model, [each.name for each in model.features], weighting, chunk):
            known = np.flatnonzero((rows.truth[:, 0] >= 0) | model.is_regression)
            for some in (known[part] for part in even_slices(len(known), -(-len(known) // self._block_rows))):
                bins = self.columns.of_batch(rows.batch.take(some))
                blocks.append(self._block(0, bins, rows.truth[some, 0], rows.weights[some], None))
        return blocks

    @property
    def _block_rows(self) -> int:
        row_bytes = len(self.columns.bins) * self.columns.dtype.itemsize + 4 * len(self.units.first_scores)
        return max(min(_BLOCK_BYTES // row_bytes, _BLOCK_ROWS), 1)

    def _block(
        self,
        first_row: int,
        bins: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
        counts: np.ndarray | None,
    ) -> BinnedBlock:
        arrays = [bins.ravel(), self.units.targets(targets), self.units.weights(weights, targets), counts]
        stored = iter(self.store.put_all(each for each in arrays if each is not None))
        return BinnedBlock(first_row, *(None if each is None else next(stored) for each in arrays))  # type: ignore[arg-type]


@dataclass
class BinnedTable:
    """The blocks of the training rows, or of the held-out ones."""

    blocks: Distributed[BinnedBlock]
    binner: Binner
    workers: Workers

    def __post_init__(self) -> None:
        if not self.workers.collect(bool, self.blocks):
            raise BigtreeError(
                "No held-out row has a target of the kind that training saw; if it holds amounts and not classes, "
                "give --task regression and a --loss for that."
            )

    @classmethod
    def of_subset(cls, rows: Subset, training: SubsetSummary, binner: Binner, workers: Workers) -> "BinnedTable":
        """Bin some rows of the encoded table. Those of a class that the `training` rows lack are left out."""
        labels = (
            np.where(training.class_rows[0], training.labels[0], -1) if training.targets[0].classes else np.empty(0)
        )
        by_block = workers.derive(partial(binner.of_keys, labels), workers.zip(rows.blocks, rows.first_rows(workers)))
        return cls(workers.regroup(_flattened, by_block), binner, workers)

    @classmethod
    def of_rows(cls, rows: Rows, model: Model, binner: Binner, workers: Workers) -> "BinnedTable":
        """Bin the rows of another table, which are read as a model's would be."""
        blocks = workers.load(partial(binner.of_values, model, rows.weighting), rows.chunks, [1] * len(rows.chunks))
        return cls(blocks, binner, workers)

    def count_leaves(self, rounds: Rounds) -> tuple[np.ndarray, np.ndarray]:
        """Add some rounds to the scores, and return [node] the rows and the weight that reach each leaf."""
        task = partial(_count_leaves, self.binner.units, self.binner.columns.sizes, self.binner.store, rounds)
        self.blocks, results = self.workers.update(task, self.blocks)
        rows, weights = added(results)
        return rows, self.binner.units.own_weights(weights) if weights.any() else rows

    def losses(self, rounds: Rounds) -> list[float]:
        """Add some rounds to the scores, and return the mean loss before the first and after each."""
        units = self.binner.units
        task = partial(_sum_losses, units, self.binner.columns.sizes, self.binner.store, rounds)
        self.blocks, results = self.workers.update(task, self.blocks)
        weight, *losses = added(results)
        weight = float(units.own_weights(np.array(weight))) / units.mean_weight
        return [loss / 2**LOSS_BITS / weight * units.loss_unit for loss in losses]


def _flattened(lists: Iterable[list[BinnedBlock]]) -> list[BinnedBlock]:
    return list(chain.from_iterable(lists))


def _applying(
    rounds: Rounds, sizes: np.ndarray, block: BinnedBlock, scores: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Add one tree after another to a block's scores, and yield its nodes and each row's leaf."""
    bins, leaves = block.load_bins(), rounds.leaf_buffer(block.targets.size)
    for tree, (first, stop) in enumerate(pairwise(rounds.starts.tolist())):
        apply_tree(rounds, first, stop, sizes, bins, leaves, scores[tree % len(scores)])
        yield slice(first, stop), leaves


def _count_leaves(
    units: Units, sizes: np.ndarray, store: Store, rounds: Rounds, blocks: Iterable[BinnedBlock]
) -> tuple[list[BinnedBlock], Sequence[np.ndarray]]:
    (rows, weights), scored = np.zeros((2, len(rounds.values)), np.int64), []
    for block in blocks:
        tallies = [(rows, block.counts.load().astype(np.int64) if block.counts else ONE_EACH)]
        tallies += [(weights, whole_weights(block.weights.load()))] if block.weights else []
        for nodes, leaves in _applying(rounds, sizes, block, scores := block.load_scores(units)):
            for sums, copies in tallies:
                add_to_bins(leaves, copies, sums[nodes])
        scored.append(block._replace(scores=store.put(scores.ravel())))
    return scored, (rows, weights)


def _sum_losses(
    units: Units, sizes: np.ndarray, store: Store, rounds: Rounds, blocks: Iterable[BinnedBlock]
) -> tuple[list[BinnedBlock], list[int]]:
    """Return the blocks with their new scores, and their weight followed by their losses, all in fixed point."""
    per_round, scored = len(units.first_scores), []
    sums = [0] * (2 + len(rounds.sizes) // per_round)
    for block in blocks:
        rows = block.scored_rows(units)
        losses = [total_loss(units.objective, rows)]
        for tree, _ in enumerate(_applying(rounds, sizes, block, rows.scores), 1):
            losses += [total_loss(units.objective, rows)] if tree % per_round == 0 else []
        found = [int(whole_weights(rows.weights).sum()), *((whole << LOSS_BITS) + part for whole, part in losses)]
        sums = added([sums, found])
        scored.append(block._replace(scores=store.put(rows.scores.ravel())))
    return scored, sums
