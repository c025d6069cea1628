"""The rule of each row's leaf, as a column of text."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from bigtree.errors import BigtreeError
from bigtree.export.paths import Paths
from bigtree.export.wording import Wording
from bigtree.tree.model import Model
from bigtree.tree.predict.prediction import Prediction, TreePrediction

RULE_TYPE = pa.dictionary(pa.int32(), pa.string())

_RUN_BYTES = 8 << 20  # of the different rules of one run of rows
_KEPT_BYTES = 32 << 20  # of those that are kept for later rows
_ENTRY_BYTES = 120  # of a rule, beside its text


class LeafRules:
    """A writer of the rules of a tree's leaves. All of them together can be far larger than the tree."""

    def __init__(self, model: Model) -> None:
        if model.is_ensemble:
            raise BigtreeError("--rule is for one tree; the predictions of several are explained by --contributions.")
        self._model, self._kept, self._kept_bytes = model, dict[int, str](), 0

    def keys(self, prediction: Prediction) -> pa.Array:
        """Return a number for each row's rule. That of a row with a new null says "or missing" wherever it is so."""
        assert isinstance(prediction, TreePrediction)
        return pa.array(2 * prediction.leaves + (prediction.has_new_null if len(prediction.has_new_null) else 0))

    def in_runs(self, keys: pa.Array) -> Iterator[pa.DictionaryArray]:
        """Yield the rules that have these numbers, in runs of rows whose different rules fit in memory."""
        while len(keys):
            yield (run := self._first_run(keys))
            keys = keys[len(run) :]

    def _first_run(self, keys: pa.Array) -> pa.DictionaryArray:
        """Return the rules of the first rows, up to the one that fills `_RUN_BYTES`."""
        words, paths = [Wording(self._model), Wording(self._model, every_missing=True)], Paths(self._model.nodes)
        encoded, texts, size = keys.dictionary_encode(), list[str](), 0  # in the order in which they first appear
        for key in encoded.dictionary.to_pylist():
            if size >= _RUN_BYTES:
                encoded = encoded[: pc.index(encoded.indices, len(texts)).as_py()]
                break
            texts.append(self._kept.get(key) or self._keep(key, words[key % 2].rule(paths.to(key // 2))))
            size += _ENTRY_BYTES + len(texts[-1])
        # Leaves that no value can reach may have the same rule, and a dictionary must not repeat one.
        return pa.array(texts, pa.string()).dictionary_encode().take(encoded.indices)

    def _keep(self, key: int, rule: str) -> str:
        """Keep a rule if there is room, and return it."""
        if self._kept_bytes < _KEPT_BYTES:
            self._kept[key] = rule
            self._kept_bytes += _ENTRY_BYTES + len(rule)
        return rule
