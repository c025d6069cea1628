"""Find interactions for boosting: two columns may tell much together, although no split of either pays by itself."""

from dataclasses import replace

import numpy as np

from bigtree.builder.level import Level
from bigtree.builder.problem import Problem
from bigtree.builder.scanners.binned import BinnedScanner
from bigtree.builder.scanners.drawing import DrawingScanner
from bigtree.builder.scanners.protocol import Scan
from bigtree.builder.splits.records import Splits
from bigtree.builder.statistics.gradients import Gradients

_FREE = Gradients.costing(-(2.0**-10))  # Even a split that gains nothing scores above 0.
_LEAST_SCORE = 1e-100


class ProbingScanner:
    """Splits a root that has no split that pays on one given column, to see whether its children then have one.

    Attributes:
        in_vain: [tree] Whether its root was split so, and its children have none.
    """

    def __init__(self, problem: Problem, binned: BinnedScanner, column: int, trees: int) -> None:
        self._problem, self._binned, self._column, self.suits = problem, binned, column, binned.suits
        self._scanner = DrawingScanner(problem, binned) if problem.draws_first else binned
        self.in_vain = np.zeros(trees, bool)

    def scan(self, level: Level) -> Scan:
        """Return the best split of each open leaf."""
        scan = self._scanner.scan(level)
        pays = scan.candidates.records["score"] > 0
        if level.depth == 1:
            self.in_vain[level.parents[level.open[pays]]] = False
        if level.depth or pays.all():
            return scan
        roots, params = level.open[~pays], self._problem.split_params._replace(statistics=_FREE)
        probing = replace(level, open=roots, drawn=np.full((len(roots), 1), self._column))
        probes = self._binned.scan(probing, params).candidates
        probes.records["score"] = probes.records["score"].clip(max=_LEAST_SCORE)
        self.in_vain[roots] = True
        places = np.where(pays, np.arange(len(pays)), len(pays) + (~pays).cumsum() - 1)
        return scan._replace(candidates=Splits.joined([scan.candidates, probes]).take(places))
