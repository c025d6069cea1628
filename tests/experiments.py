"""Simulated tables whose true rates, means and effects are known, for the tests and the benchmarks of intervals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

REGIONS = pa.array(list("ABCDEFGHIJ"))
SHOPS = pa.array([f"s{number}" for number in range(300)])

# Each has a fifth of the rows.
SEGMENTS = {
    "one cut": lambda columns: columns["x0"] > 0.8,
    "two cuts": lambda columns: (columns["x0"] > 0.553) & (columns["x1"] < 0.447),
    "two regions": lambda columns: np.isin(columns["region"].to_numpy(zero_copy_only=False), ["B", "E"]),
    "a middle band": lambda columns: abs(columns["x0"] - 0.5) < 0.1,
}


def customers(random, rows):
    """Seven uniform numbers, an age, ten regions, and shops by Zipf's law."""
    columns = {f"x{number}": random.random(rows, np.float32) for number in range(7)}
    regions, shops = random.integers(0, len(REGIONS), rows), (len(SHOPS) ** random.random(rows)).astype(int)
    return columns | {"age": random.integers(18, 80, rows), "region": REGIONS.take(regions), "shop": SHOPS.take(shops)}


def ab_test(seed, rows, segment=None, effect=0.02):
    """Return a test with a base rate of 10% and an effect in a segment, or else for all, and each row's true effect."""
    random = np.random.default_rng(seed)
    columns, treated = customers(random, rows), random.random(rows) < 0.5
    effects = effect * (SEGMENTS[segment](columns) if segment else np.ones(rows))
    return pa.table(columns | {"treated": treated, "target": random.random(rows) < 0.1 + effects * treated}), effects


def overlap(found, effects):
    """Return the rows that are both found and in the segment, as a share of those that are either."""
    found, inside = found > effects.max() / 2, effects > 0
    return (found & inside).sum() / (found | inside).sum()


def rate(random, means):
    return random.random(len(means)) < means


def skewed(random, means):
    return means * random.lognormal(-1.125, 1.5, len(means))


class Case(NamedTuple):
    """A kind of table: how values are drawn around their true means, the lowest mean, and any share that is treated."""

    draw: Callable
    base: float
    weighted: bool = False
    treated: float = 0

    def table(self, seed, rows):
        """Return a table, and each row's true mean or effect."""
        random = np.random.default_rng(seed)
        x, columns = random.random((3, rows)), {}
        truth = self.base * (1 + 2 * (x[0] > 0.6) + x[1] ** 2)
        means = truth
        if self.treated:
            columns["treated"] = random.random(rows) < self.treated
            truth = self.base * (0.2 + 2 * (x[2] > 0.5) * (0.5 + x[1]))
            means = means + truth * columns["treated"]
        if self.weighted:
            columns["w"] = random.lognormal(x[1], 1)
        return pa.table({"a": x[0], "b": x[1], "c": x[2], "target": self.draw(random, means)} | columns), truth

    @property
    def options(self):
        return {"weight": "w" if self.weighted else None, "treatment": "treated" if self.treated else None}

    def true_values(self, tree, population, truth):
        """Return the true rate, mean or effect of each of a tree's nodes, from a large table."""
        weights, leaves = population["w"].to_numpy() if self.weighted else np.ones(len(truth)), tree.apply(population)
        sums = np.column_stack([np.bincount(leaves, each, tree.node_count) for each in (weights * truth, weights)])
        for node, parent in reversed(list(enumerate(tree.to_table()["parent"].to_pylist()))[1:]):
            sums[parent] += sums[node]
        return sums[:, 0] / sums[:, 1]


CASES = {
    "rate": Case(rate, 0.1),
    "rare rate": Case(rate, 0.005),
    "weighted rate": Case(rate, 0.1, weighted=True),
    "mean": Case(lambda random, means: random.normal(means, 3), 1),
    "skewed mean": Case(skewed, 10),
    "weighted skewed mean": Case(skewed, 10, weighted=True),
    "effect on a rate": Case(rate, 0.1, treated=0.5),
    "effect on a weighted rate, 10% in control": Case(rate, 0.1, weighted=True, treated=0.9),
    "effect on a skewed amount, 20% treated": Case(skewed, 10, treated=0.2),
}


def prices(seed, rows):
    """A table with a skewed target, whose spread depends on another column than its median does."""
    random = np.random.default_rng(seed)
    x = random.random((6, rows))
    target = np.exp(2 * x[0] + np.sin(4 * x[1]) + (0.3 + x[2]) * random.normal(size=rows))
    return pa.table({f"x{number}": each for number, each in enumerate(x)} | {"target": target})
