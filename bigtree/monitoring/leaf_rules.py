"""The rule of each row's leaf, as a column of text."""

import numpy as np
import pyarrow as pa

from bigtree.errors import BigtreeError
from bigtree.export.paths import Paths
from bigtree.export.wording import Wording
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories, Nodes

_TEXT_BYTES = 8 << 20  # of the rules of one batch, and of those that are kept for later batches
_CONDITION_BYTES = 100  # beside its categories


class LeafRules:
    """A writer of the rules of a tree's leaves. All of them together can be far larger than the tree.

    Attributes:
        rows_at_once: For how many rows the rules fit in memory.
    """

    def __init__(self, model: Model) -> None:
        if model.is_forest:
            raise BigtreeError("--rule is for one tree; a forest's predictions are explained by --contributions.")
        self._model, self._known = model, dict[int, str]()
        self._most_rules = max(1, _TEXT_BYTES // _longest_rule(model.nodes))
        self.rows_at_once = 2**31 if model.nodes.leaves <= self._most_rules else self._most_rules

    def of(self, leaves: np.ndarray) -> pa.DictionaryArray:
        """Return the rule of each of these leaves."""
        distinct, indices = np.unique(leaves, return_inverse=True)
        words, paths = Wording(self._model), Paths(self._model.nodes)
        texts = [self._known.get(leaf) or words.rule(paths.to(leaf)) for leaf in distinct.tolist()]
        if len(self._known) < self._most_rules:
            self._known.update(zip(distinct.tolist(), texts, strict=True))
        # Leaves that no value can reach may have the same rule, and a dictionary must not repeat one.
        return pa.array(texts, pa.string()).dictionary_encode().take(indices)


def _longest_rule(nodes: Nodes) -> int:
    """Return an estimate of the bytes of the longest rule."""
    tests = np.array([len(repr(test.listed)) if type(test) is Categories else 0 for test in nodes.test.tolist()])
    lengths = tests + _CONDITION_BYTES
    for level in list(nodes.levels())[1:]:
        lengths[level] += lengths[nodes.parent[level]]
    return int(lengths.max())
