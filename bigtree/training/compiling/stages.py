"""The stages in which kernels are compiled, so that a run waits only for those that it may need.

A stage that grows trees has three words, as in "classes uint64 streamed": the kind of statistics, the kind of column,
and the way of working. `warm_up.py` has a tiny job for each stage.
"""

from itertools import chain, product

from bigtree.builder.attribute import NUMERIC, Attribute
from bigtree.builder.problem import Problem
from bigtree.lists.bins import BINS
from bigtree.lists.class_list import word_type
from bigtree.tree.criteria import CRITERIA

# Options for each kind of statistics. Classes come twice, since without weights rows are counted by their labels.
KINDS = {each.module: {"criterion": name} for name, each in reversed(CRITERIA.items())}
KINDS["weighted-classes"] = KINDS["classes"] | {"class_weight": "balanced"}
KINDS["uplift"] = {"treatment": "arm"}

# Changes to the memory plan. Nothing is left to chance: without bounds every bin is a candidate, without sorted lists
# its rows are picked, and with so few slots its bins are refined only on demand.
_STREAMED = {"bundle_rows": 0, "memory_rows": 0}
_PICKED = _STREAMED | {"always_merge": True, "always_round": True, "bounds": False, "walked_rows": 0, "max_slots": 5}
WAYS: dict[str, dict] = {
    "in-memory": {},
    "streamed": _STREAMED,
    "refined": _PICKED | {"always_refine": True},
    "sorted": _STREAMED | {"always_sort": True, "bounds": False},
    "picked": _PICKED,
    "partitioned": {"bundle_rows": 1500, "memory_rows": 1500, "max_slots": 2},
}

# Options that have kernels of their own. Each is one more way, in memory.
DRAWS: dict[str, dict] = {"forest": {"trees": 2, "max_features": 1}, "random": {"splitter": "random"}}

COLUMNS = ["uint64", "uint32", "uint8", "categories-uint8", "categories-uint32"]  # by the type of their keys
PREDICTING, RAISING, PRUNING, EXPLAINING = "predicting", "raising", "pruning", "explaining"
QUANTILES = "quantiles"
PILOT = "pilot"  # for its sample and its scores, and for draws by weight or by count
# Boosting's are for bin numbers of one byte and of two, and for measuring rows that have weights or numeric targets.
BOOSTING, WIDE_BOOSTING, MEASURING = "boosting", "wide-boosting", "measuring"
MANY_ROWS = "many-rows"  # for counts that need 64 bits
MANY_LEAVES = {"many-leaves-int32": "int32", "many-leaves-int64": "int64"}  # for 32-bit words, by the histograms' type


def all_stages() -> list[str]:
    """Return every stage."""
    growing = map(" ".join, product(KINDS, COLUMNS, [*WAYS, *DRAWS]))
    boosting = BOOSTING, WIDE_BOOSTING, MEASURING
    return [*growing, PREDICTING, RAISING, PRUNING, EXPLAINING, QUANTILES, PILOT, MANY_ROWS, *MANY_LEAVES, *boosting]


def growth_stages(problem: Problem, streams: bool) -> list[str]:
    """Return the stages for growing trees on a problem's columns, in memory or else in any way."""
    kind, columns = _kind_of(problem), set(map(_column_of, problem.attributes))
    if problem.random_codecs:  # The sides of its splits are scanned as a column of bytes.
        columns.add("uint8")
    ways = list(WAYS) if streams else ["in-memory"]
    draws = ["forest"] * bool(problem.is_forest or problem.limits.columns) + ["random"] * bool(problem.random_codecs)
    # The first two ways share few kernels, so two processes can start on them. The others mostly repeat the second.
    rounds = [product([each for each in COLUMNS if each in columns], some) for some in (draws + ways[:2], ways[2:])]
    return [f"{kind} {column} {way}" for column, way in chain(*rounds)]


def boosting_stages(problem: Problem) -> list[str]:
    """Return the stages for boosting on a problem's columns."""
    may_be_wide = any(each.kind != NUMERIC and each.largest_key >= BINS - 1 for each in problem.attributes)
    return [BOOSTING] + [MEASURING] * bool(problem.layout.row_stats) + [WIDE_BOOSTING] * may_be_wide


def wide_stages(problem: Problem, rows: int) -> list[str]:
    """Return the stages for the wider integers that streaming so many rows may need."""
    layout, is_one_binary_tree = problem.layout, not (problem.is_forest or problem.split_params.multiway)
    cells = layout.cell_type(rows * (1 + problem.is_forest))
    leaves = min(rows, 2 ** min(problem.limits.depth, 64)) if is_one_binary_tree else rows
    has_many_rows = cells != layout.cell_type(1)
    has_many_leaves = word_type(int(leaves), layout.label_bits) != word_type(1, 0)
    return [MANY_ROWS] * has_many_rows + [f"many-leaves-{cells}"] * has_many_leaves


def _kind_of(problem: Problem) -> str:
    module = CRITERIA[problem.criterion].module
    return "weighted-classes" if module == "classes" and problem.layout.row_stats else module


def _column_of(attribute: Attribute) -> str:
    return f"{'' if attribute.kind == NUMERIC else 'categories-'}uint{8 * attribute.key_bytes}"
