"""The rule of each row's leaf, as a column of text."""

import sys

import numpy as np
import pyarrow as pa

from bigtree.errors import BigtreeError
from bigtree.export.paths import Paths
from bigtree.export.wording import Wording
from bigtree.tree.model import Model
from bigtree.tree.nodes import Categories
from bigtree.tree.prediction import TreePrediction

_BATCH_BYTES = 8 << 20  # of the rules of one batch
_KEPT_BYTES = 32 << 20  # of those that are kept for later batches
_ENTRY_BYTES = 120  # of a kept rule, beside its text
_CONDITION_BYTES = 60  # beside its column's name and its categories


class LeafRules:
    """A writer of the rules of a tree's leaves. All of them together can be far larger than the tree.

    Attributes:
        rows_at_once: For how many rows the rules fit in memory.
    """

    def __init__(self, model: Model) -> None:
        if model.is_forest:
            raise BigtreeError("--rule is for one tree; a forest's predictions are explained by --contributions.")
        self._model, self._kept, self._kept_bytes = model, dict[int, str](), 0
        most_rules = max(1, _BATCH_BYTES // _longest_rule(model))
        self.rows_at_once = sys.maxsize if 2 * model.nodes.leaves <= most_rules else most_rules

    def of(self, prediction: TreePrediction) -> pa.DictionaryArray:
        """Return the rule of each row's leaf. That of a row with a new null says "or missing" wherever it is so."""
        keys = 2 * prediction.leaves + (prediction.has_new_null if len(prediction.has_new_null) else 0)
        distinct, indices = np.unique(keys, return_inverse=True)
        words, paths = [Wording(self._model), Wording(self._model, every_missing=True)], Paths(self._model.nodes)
        texts = [
            self._kept.get(key) or self._keep(key, words[key % 2].rule(paths.to(key // 2))) for key in distinct.tolist()
        ]
        # Leaves that no value can reach may have the same rule, and a dictionary must not repeat one.
        return pa.array(texts, pa.string()).dictionary_encode().take(indices)

    def _keep(self, key: int, rule: str) -> str:
        """Keep a rule if there is room, and return it."""
        if self._kept_bytes < _KEPT_BYTES:
            self._kept[key] = rule
            self._kept_bytes += _ENTRY_BYTES + len(rule)
        return rule


def _longest_rule(model: Model) -> int:
    """Return an estimate of the bytes of the longest rule, which has at most one condition for each column."""
    nodes, names = model.nodes, sorted((len(column.name) for column in model.tested_features.values()), reverse=True)
    lengths = np.array([len(repr(test.listed)) if type(test) is Categories else 0 for test in nodes.test.tolist()])
    for level in list(nodes.levels())[1:]:
        lengths[level] += lengths[nodes.parent[level]]
    return 1 + int(lengths.max()) + sum(_CONDITION_BYTES + name for name in names[: nodes.depth])
