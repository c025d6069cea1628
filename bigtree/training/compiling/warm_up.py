"""Tiny jobs that call every kernel of a stage, in the process that `precompile` starts for it.

This names `bigtree.runtime.kernels.jit`, so that an edit here starts a new cache, in which no stage counts as done.
"""

import gc
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bigtree.builder.histograms.histogram import Counted, Histogram, HistogramPlan, complete, count
from bigtree.builder.key_tree import KeyTree
from bigtree.builder.scanners.streamed.bounds import CandidateBins
from bigtree.builder.scanners.streamed.walk import Lookup, OpenLeaves, walk
from bigtree.builder.splits.params import SplitParams
from bigtree.builder.splits.records import Splits
from bigtree.builder.statistics import statistics_for
from bigtree.builder.statistics.base import Targets
from bigtree.builder.sums.layout import NO_ROW_STATS
from bigtree.builder.sums.scales import FixedPointScales
from bigtree.builder.sums.totals import make_totals
from bigtree.data.columns.trained import TrainedColumn
from bigtree.data.rows import Rows
from bigtree.data.sources.table_source import TableSource
from bigtree.evaluation.metrics import compute_metrics
from bigtree.evaluation.node_estimates import with_held_out
from bigtree.lists.attribute_list import BinMap
from bigtree.lists.bins import ONE_EACH, add_to_bins
from bigtree.lists.bootstrap import Bootstrap
from bigtree.lists.class_list import ClassList
from bigtree.lists.external_sort import Segment
from bigtree.lists.randomness import binomials, mix_in
from bigtree.lists.shard import Block
from bigtree.predictions.contributions import Contributions
from bigtree.pruning import pessimistic
from bigtree.pruning.leaf_limit import best_subtree
from bigtree.runtime.kernels.compiler import compile_into
from bigtree.runtime.kernels.kernel_cache import KernelFolder
from bigtree.runtime.progress import SILENT
from bigtree.storage.store import InMemory, Store
from bigtree.training.boosting.grow import grow_boosted
from bigtree.training.boosting.rounds import Rounds, apply_tree
from bigtree.training.compiling.stages import (
    BOOSTING,
    DRAWS,
    EXPLAINING,
    KINDS,
    MANY_LEAVES,
    MANY_ROWS,
    MEASURING,
    PILOT,
    PREDICTING,
    PRUNING,
    QUANTILES,
    RAISING,
    WAYS,
    WIDE_BOOSTING,
)
from bigtree.training.dataset.encode import encode
from bigtree.training.dataset.survey import survey_columns
from bigtree.training.forest.grow import grow_forest
from bigtree.training.quantiles.of_nodes import find_quantiles
from bigtree.training.run.context import start_context
from bigtree.training.run.inputs import open_inputs
from bigtree.training.settings.defaults import make_params
from bigtree.training.settings.presets import is_boosting
from bigtree.training.single_tree.grow import grow_tree
from bigtree.tree.criteria import CRITERIA
from bigtree.tree.model import Model, Schema
from bigtree.tree.nodes import ALL_BRANCHES, Nodes
from bigtree.tree.predict.predictor import Predictor
from bigtree.tree.predict.row_predictor import RowPredictor
from bigtree.tree.stats import Stats
from bigtree.tree.target import Target

_ROWS = 3000
_TWO_CLASSES = statistics_for("gini", Targets(rows=2, classes=2))
_OBJECTS_PER_COLLECTION = 100_000  # At Python's 700, looking for garbage takes a tenth of the time.


def main(path: str, ceiling: str, *stages: str) -> None:
    """Compile into a folder each of the stages that it lacks, and that no other process has taken.

    It ends early if its resident memory passes the `ceiling`, in bytes.
    """
    folder = KernelFolder(Path(path))
    called = compile_into(folder, int(ceiling))
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    for stage in stages:
        with suppress(BlockingIOError), folder.lock(stage, wait=False):
            if not folder.has(stage):
                run_stage(stage)
                folder.mark_done(stage, called)


def run_stage(stage: str) -> None:
    """Call the kernels of one stage, which compiles them."""
    if stage in (PREDICTING, RAISING, PRUNING, EXPLAINING):
        _apply(stage)
        return
    if stage == PILOT:
        _draw_and_descend()
        return
    if stage == QUANTILES:
        find_quantiles(*np.zeros((2, 1), np.int64), *np.ones((2, 1)), *np.ones((2, 1, 1)))
        return
    if stage == MANY_ROWS:
        _count_in_64_bits()
        return
    if stage in MANY_LEAVES:
        _walk_wide_words(np.dtype(MANY_LEAVES[stage]))
        return
    if stage in (BOOSTING, WIDE_BOOSTING, MEASURING):
        _boost(stage)
        return
    kind, column, way = stage.split()
    random = np.random.default_rng(0)
    codes, flags = (2000 ** random.random(_ROWS)).astype(int), random.integers(0, 2, (3, _ROWS))
    # Flags are counted jointly, and codes with a long tail in tallies.
    values: dict[str, list[np.ndarray]] = {
        "uint64": [random.random(_ROWS)],
        "uint32": [random.random(_ROWS, np.float32)],
        "uint8": [random.integers(1, 254, _ROWS), *flags],
        "categories-uint8": list(flags.astype(str)),
        "categories-uint32": [codes.astype(str)],
    }
    signal = (codes % 2 + 2 * random.random(_ROWS)) / 3
    targets = signal if CRITERIA[KINDS[kind].get("criterion", kind)].is_regression else signal.round().astype(int)
    ClassList.of(np.zeros(1, np.uint32), 2**16, 0, Store()).words()  # as a level with very many leaves does
    columns = values[column] * (2 if way in DRAWS else 1)  # so that there are some to draw from
    table = {f"x{n}": each for n, each in enumerate(columns)} | {"y": targets}
    table |= {"arm": random.integers(0, 2, _ROWS)} if "treatment" in KINDS[kind] else {}
    _grow(table, KINDS[kind] | DRAWS.get(way, {}), WAYS.get(way, {}))


def _grow(table: dict[str, Any], options: dict[str, Any], changes: dict) -> None:
    """Grow some shallow trees, under some changes to the memory plan."""
    given = {"prune": "none", "max_depth": 3, "memory": "1GiB", "threads": 1, **options}
    params = make_params(given)
    with (
        open_inputs(table, "y", given, params, SILENT) as inputs,
        start_context(inputs, params, SILENT, many_trees=False) as context,
    ):
        survey = survey_columns(inputs, params, context)
        params = survey.completed(params)
        dataset = encode(survey, params, context)
        workspace = replace(dataset.workspace, plan=replace(dataset.workspace.plan, **changes))
        grow = grow_boosted if is_boosting(params) else grow_forest if params["trees"] else grow_tree
        grow(replace(dataset, workspace=workspace), dataset.rows, params)


def _boost(stage: str) -> None:
    """Boost for a round on drawn rows with every type of key."""
    random, options = np.random.default_rng(0), {"algorithm": "boosting", "trees": 1, "learning_rate": 1}
    x, codes = random.random(2 * _ROWS), np.arange(2 * _ROWS) % (300 if stage == WIDE_BOOSTING else 9)
    table = {"a": x, "b": x.astype(np.float32), "c": codes % 9, "d": codes * 999, "e": codes.astype(str)}
    if stage == MEASURING:
        _grow(table | {"y": x}, options, {})
        _grow(table | {"y": x > 0.5}, options | {"class_weight": "balanced"}, {})
        return
    _grow(table | {"y": x > 0.5}, options | {"early_stopping": True, "max_samples": 0.5, "max_features": 4}, {})
    leaf, leaves = Rounds(np.ones(1, int), np.zeros(1, int), np.zeros(1), Splits.none(1)), np.zeros(1, np.uint16)
    bins = np.zeros((1, 1), np.uint16 if stage == WIDE_BOOSTING else np.uint8)
    apply_tree(leaf, 0, 1, np.ones(1, int), bins, leaves, np.zeros(1, np.float32))  # as for over 256 nodes
    add_to_bins(leaves, ONE_EACH, np.zeros(1, np.int64))


def _draw_and_descend() -> None:
    """Hash a row, draw its copies and its chance, and send it down a tree of one leaf."""
    bits = np.zeros(1, np.uint64)
    mix_in(bits, bits)
    binomials(np.ones(1, np.int64), 0.5, bits)
    Bootstrap(0, 1, 1.0, 1, mean_weight=1.0).chances(np.ones(1))
    KeyTree.of_leaves(Stats.of_classes("gini", np.ones((1, 1, 2)))).leaves_of([InMemory(bits)])


def _count_in_64_bits() -> None:
    """Count one row with every type of bin number, as a shard of 2^31 rows or more would."""
    layout, zero = _TWO_CLASSES.layout, np.zeros(1, np.int64)
    plan = HistogramPlan(zero, 1, np.empty((0, 3), np.int64), FixedPointScales.ones(1))
    class_list = ClassList.of(zero.astype(np.uint32), 1, layout.label_bits, Store())
    for dtype, merged in product((np.uint8, np.uint16, np.uint32), (None, zero.astype(np.uint16))):
        block = Block(class_list, [InMemory(zero.astype(dtype))], outcomes=None)
        drafts = count(_TWO_CLASSES, plan, np.dtype(np.int64), Store(), [[BinMap(0, 1, merged)]], [(block, {})])
        complete(plan, layout.stats, Counted(0, zero.astype(np.uint64), drafts, None))


def _walk_wide_words(cell_type: np.dtype) -> None:
    """Sweep an empty segment with the 32-bit words of a level that has very many leaves or classes."""
    layout, scales = _TWO_CLASSES.layout, FixedPointScales.ones(1)
    totals = make_totals(np.ones((1, layout.stats), np.int64), scales)
    leaves = OpenLeaves(totals, np.zeros((1, 1)), np.arange(2, dtype=np.uint32), scales, np.zeros(1, int))
    histogram = Histogram(0, layout.stats, 1, InMemory(np.zeros(1, np.uint64)), InMemory(np.ones(2, cell_type)))
    candidates = CandidateBins(histogram, InMemory(np.zeros(2, np.uint8)), np.zeros(1, np.int64))
    nothing = np.empty(0, np.uint32)
    segment = Segment(InMemory(nothing), InMemory(nothing), 0, np.zeros(2, np.int64))
    walk(SplitParams.of(_TWO_CLASSES), leaves, candidates, [(segment, Lookup(nothing, NO_ROW_STATS))])


def _apply(stage: str) -> None:
    """Apply a stump to some rows, one of which goes down both branches."""
    table = pa.table({"x": [0.0, 1.0, None], "y": [0, 1, 1]})
    rows = Rows([TableSource.of(table)])
    stats = Stats.of_classes("gini", np.array([[[1, 2]], [[1, 0]], [[0, 2]]]))
    target = Target("y", pa.int64(), pa.array([0, 1]))
    tests, missing = np.array([0.5, None, None]), np.array([ALL_BRANCHES, 0, 0])
    nodes = Nodes(stats, np.array([2, 0, 0]), np.array([0, -1, -1]), tests, missing, np.zeros(3, bool))
    settings = {"criterion": "gini", "confidence": 0.25, "subtree_raising": True}
    model = Model(Schema([target], [TrainedColumn("x", pa.float64(), False)]), settings, [nodes])
    if stage == RAISING:
        pessimistic.prune(model, None)
        pessimistic.prune(model, rows)
    elif stage == PRUNING:
        best_subtree(nodes, leaves=1)
    elif stage == EXPLAINING:
        Contributions(replace(model, positive=1)).of(Predictor(model).encode(table.to_batches()[0]))
    else:
        compute_metrics(with_held_out(model, rows), rows)
        trees = [replace(nodes, missing=np.zeros(3, int))]
        forest = replace(model, settings=settings | {"trees": 1}, trees=trees)
        compute_metrics(forest, rows)
        RowPredictor(forest, Predictor(forest)).predict(Predictor(forest).encode(table.to_batches()[0][:1]))
        Predictor(model).shares_at(1, table.to_batches()[0])
