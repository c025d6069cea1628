"""Random splits: each column offers each leaf one, and the best of those wins.

A number's cut is drawn evenly between the leaf's lowest and highest value, and a category is drawn to stand against
the others. Each key is then replaced by the side that it falls on, and an ordinary scanner does the rest.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bigtree.builder.attribute import NUMERIC, Attribute
from bigtree.builder.level import Level
from bigtree.builder.problem import Problem
from bigtree.builder.scanners.protocol import Scanner
from bigtree.builder.splits.records import LEFT, Splits
from bigtree.builder.workspace import Workspace
from bigtree.lists.keys import BEYOND, MISSING, CategoryCodec, OrderedCodec
from bigtree.lists.randomness import splitmix64
from bigtree.lists.shard import Block, Shard
from bigtree.storage.store import Store

_KEY_BITS = 20  # enough for any category


class RandomScanner:
    """Offers one random split of each column. `scanner_for` makes the scanner that scores them."""

    def __init__(self, problem: Problem, workspace: Workspace, scanner_for: Callable[[Problem], Scanner]) -> None:
        assert problem.random_codecs
        self._codecs, self._workspace, self._contests = problem.random_codecs, workspace, problem.candidate_groups
        self._scanner = scanner_for(
            replace(problem, attributes=[Attribute(NUMERIC, 2)] * len(self._codecs), random_codecs=None)
        )
        self.suits = self._scanner.suits

    def candidates(self, level: Level) -> Splits:
        """Return the best of the random splits of each open leaf."""
        shard, workers = level.shard, self._workspace.workers
        drawn, is_categorical = self._draw(level), [isinstance(codec, CategoryCodec) for codec in self._codecs]
        store = self._workspace.scratch(fits=shard.rows <= self._workspace.plan.memory_rows)
        blocks = workers.derive(partial(_with_sides, drawn, is_categorical, store), shard.blocks)
        sides = Shard(blocks, shard.rows, shard.leaves, shard.label_bits)
        records, _ = self._scanner.candidates(replace(level, shard=sides, in_pairs=False))

        # The winners are splits of the sides, and now become splits of the keys that were drawn.
        keys = drawn[records["column"], level.open.repeat(self._contests)]
        categorical = np.array(is_categorical)[records["column"]]
        only_missing = records["cut"] == BEYOND
        records["missing"][categorical & only_missing] = LEFT
        records["cut"] = np.where(categorical, 0, np.where(only_missing, BEYOND, keys + 1))
        records["first_listed"], records["listed"] = np.arange(len(records)), categorical & ~only_missing
        return Splits(records, keys.astype(np.uint32))

    def _draw(self, level: Level) -> np.ndarray:
        """Return [column, leaf] the key that is drawn. One more leaf stands for the closed rows."""
        seeds, codecs = np.append(level.leaves.seeds, np.uint64(0)), self._codecs
        prints = [codec.fingerprints if isinstance(codec, CategoryCodec) else None for codec in codecs]
        (lowest, highest), *others = self._workspace.workers.scan(partial(_extremes, seeds, prints), level.shard.blocks)
        for more_lowest, more_highest in others:
            np.minimum(lowest, more_lowest, out=lowest)
            np.maximum(highest, more_highest, out=highest)
        for column, codec in enumerate(codecs):
            if isinstance(codec, CategoryCodec):
                highest[column] = lowest[column] % (1 << _KEY_BITS)
            else:
                _draw_cuts(codec, _column_seeds(seeds, column), lowest[column], highest[column])
        return highest


def _column_seeds(seeds: np.ndarray, column: int) -> np.ndarray:
    return splitmix64(seeds, 2**33 + column)


def _extremes(
    seeds: np.ndarray, fingerprints: list[np.ndarray | None], blocks: Sequence[Block]
) -> tuple[np.ndarray, np.ndarray]:
    """Return [column, leaf] the lowest key less 1 and the highest key in some blocks.

    In a column with `fingerprints`, each category gets a random number in each leaf, with its key in the low bits.
    The lowest of those is drawn.
    """
    lowest = np.full((len(fingerprints), len(seeds)), BEYOND)
    highest = np.zeros(lowest.shape, np.uint64)
    for block in blocks:
        leaves = block.class_list.words() >> block.class_list.label_bits
        for column, prints in enumerate(fingerprints):
            keys = block.keys[column].load().astype(np.uint64)
            if prints is None:
                np.minimum.at(lowest[column], leaves, keys - 1)  # Missing wraps around, and so is never the lowest.
                np.maximum.at(highest[column], leaves, keys)
            else:
                known_leaves, keys = leaves[keys != MISSING], keys[keys != MISSING]
                numbers = splitmix64(_column_seeds(seeds, column)[known_leaves], prints[keys - 1])
                np.minimum.at(lowest[column], known_leaves, numbers << _KEY_BITS | keys)
    return lowest, highest


def _draw_cuts(codec: OrderedCodec, seeds: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> None:
    """Replace each leaf's highest key by the highest on the left of a cut that is drawn evenly between its extremes."""
    varied = np.flatnonzero((lowest + 1 < highest) & (highest > 0))
    low, high, fractions = lowest[varied] + 1, highest[varied], seeds[varied] / 2**64
    with np.errstate(invalid="ignore"):
        cuts = codec.decode(low) * (1 - fractions) + codec.decode(high) * fractions
        highest[varied] = codec.floor(cuts).clip(low, high - 1)


def _with_sides(drawn: np.ndarray, is_categorical: list[bool], store: Store, block: Block) -> Block:
    """Return a block with its rows' sides in the place of their keys.

    A side is 1 for the drawn category or up to the drawn cut, 2 for other values, and 0 if the value is missing.
    """
    leaves = block.class_list.words() >> block.class_list.label_bits

    def sides(column: int) -> np.ndarray:
        keys, row_draws = block.keys[column].load(), drawn[column, leaves]
        right = keys != row_draws if is_categorical[column] else keys > row_draws
        return (right + np.uint8(1)) * (keys != MISSING)

    return block._replace(keys=store.put_all(map(sides, range(len(drawn)))), rounded={})
