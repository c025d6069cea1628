"""Tiny jobs that call every kernel of a stage, in the process that `precompile` starts for it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.data.rows import Rows
from bigtree.data.schema import TrainedColumn
from bigtree.data.table_source import TableSource
from bigtree.evaluation.metrics import compute_metrics
from bigtree.lists.class_list import ClassList
from bigtree.pruning import pessimistic
from bigtree.runtime.progress import SILENT
from bigtree.storage.store import Store
from bigtree.training.context import start_context
from bigtree.training.dataset import encode
from bigtree.training.grow_tree import grow_tree
from bigtree.training.inputs import open_inputs
from bigtree.training.presets import for_task, make_params
from bigtree.training.survey import survey_columns
from bigtree.tree.model import Model, Schema
from bigtree.tree.nodes import ALL_BRANCHES, Nodes
from bigtree.tree.stats import Stats
from bigtree.tree.target import Target

_ROWS = 3000
_CRITERIA = {"counted": "gini", "summed": "squared_error", "absolute": "absolute_error"}
_STREAMED = {"bundle_rows": 0, "memory_rows": 0}
# Nothing is left to chance: without bounds every bin is a candidate, without sorted lists its rows are picked, and
# with so few slots its bins are refined only on demand.
_PICKED = _STREAMED | {"always_merge": True, "always_round": True, "bounds": False, "walked_rows": 0, "max_slots": 5}
_PLANS: dict[str, list[dict]] = {
    "in-memory": [{}],
    "streamed": [
        _STREAMED,
        _STREAMED | {"always_sort": True, "bounds": False},
        _PICKED,
        _PICKED | {"always_refine": True},
    ],
}


def run_stage(stage: str) -> None:
    """Call the kernels of one stage, which compiles them.

    The stage "judging" applies a tree to rows, and "raising" prunes one as C4.5 does. Any other grows trees, and has
    three words, as in "counted streamed mixed":

    - how rows are added up: "counted" by their labels, "summed" from row statistics, or "absolute" for absolute error;
    - the way of working: "in-memory" or "streamed";
    - the columns: "numeric", or "mixed" with categorical ones.
    """
    if " " in stage:
        _grow_on_every_key_type(*stage.split())
    else:
        _apply(raising=stage == "raising")


def _grow_on_every_key_type(kind: str, way: str, columns: str) -> None:
    """Grow a tree on each kind of column alone, so that each is also split on."""
    random = np.random.default_rng(0)
    features = [random.integers(1, 254, _ROWS), random.random(_ROWS, np.float32), random.random(_ROWS)]
    if columns == "mixed":
        features += [random.integers(0, values, _ROWS).astype(str) for values in (3, 300)]
    classes = random.integers(0, 2, _ROWS)
    ClassList.of(np.zeros(1, np.uint32), 2, 0, Store())  # Otherwise only a partition calls it with these types.
    if kind != "counted":  # Weighted classes share the kernels of regression, but for those that measure a leaf.
        _grow({"x": classes, "y": 0 * classes}, {"class_weight": "balanced"}, [{}])
    for feature in features:
        table = {"x": feature, "y": classes if kind == "counted" else random.random(_ROWS)}
        _grow(table, {"criterion": _CRITERIA[kind]}, _PLANS[way])


def _grow(table: dict[str, Any], options: dict[str, Any], plans: list[dict]) -> None:
    """Grow a shallow tree once under each of these changes to the memory plan."""
    given = {"algorithm": "cart", "prune": "none", "max_depth": 3, "memory": "1GiB", "threads": 1, **options}
    params = make_params(given)
    with (
        open_inputs(table, "y", given, params, SILENT) as inputs,
        start_context(inputs, params, SILENT, many_trees=False) as context,
    ):
        survey = survey_columns(inputs, params, context)
        params = for_task(params, survey.is_regression, targets=1)
        dataset = encode(survey, params, context)
        for changes in plans:
            workspace = replace(dataset.workspace, plan=replace(dataset.workspace.plan, **changes))
            grow_tree(replace(dataset, workspace=workspace), dataset.rows, params, context)


def _apply(raising: bool) -> None:
    """Apply a stump to some rows, one of which goes down both branches."""
    rows = Rows([TableSource.of(pa.table({"x": [0.0, 1.0, None], "y": [0, 1, 1]}))])
    stats = Stats.of_classes("gini", np.array([[[1, 2]], [[1, 0]], [[0, 2]]]))
    target = Target("y", pa.int64(), pa.array([0, 1]))
    tests, missing = np.array([0.5, None, None]), np.array([ALL_BRANCHES, 0, 0])
    nodes = Nodes(stats, np.array([2, 0, 0]), np.array([0, -1, -1]), tests, missing, np.zeros(3, bool))
    settings = {"criterion": "gini", "confidence": 0.25, "subtree_raising": True}
    model = Model(Schema([target], [TrainedColumn("x", pa.float64(), False)]), settings, [nodes])
    if raising:
        pessimistic.prune(model, None)
        pessimistic.prune(model, rows)
    else:
        compute_metrics(model, rows)
