"""How large a tree Trino can run.

It compiles an expression into one JVM method, which holds 64 KB of code, and it recurses once for each WHEN that a
row can meet. Trino 434 compiled 704 to 915 tests, by their types, and ran 300 WHENs in a row but not 600.
"""

import numpy as np
import pyarrow as pa

from bigtree.data.columns.trained import TRIMMED, TrainedColumn
from bigtree.errors import BigtreeError
from bigtree.export.paths import Allowed, Interval, allowed_by, with_missing_values
from bigtree.tree.model import Model
from bigtree.tree.nodes import ALL_BRANCHES

MOST_TESTS, MOST_IN_A_ROW = 700, 300
_SHORTEST_SET, _TESTS_FOR_A_SET = 8, 3  # A long IN list becomes one lookup, and a short one a test for each value.


def check_size(model: Model, otherwise: dict[int, int]) -> None:
    """Refuse a tree that Trino cannot compile. `otherwise` has, for each split in the SQL, the child with no WHEN."""
    tests, in_a_row, most_per_split = size(model, otherwise)
    if tests > MOST_TESTS or in_a_row > MOST_IN_A_ROW:
        leaves = min(MOST_TESTS // most_per_split, MOST_IN_A_ROW // (1 + (ALL_BRANCHES in model.nodes.missing)))
        raise BigtreeError(
            f"The SQL has {tests:,} tests, up to {in_a_row:,} in a row, and Trino compiles about {MOST_TESTS}, up "
            f"to {MOST_IN_A_ROW} in a row; make the tree smaller with 'bigtree prune --max-leaf-nodes {leaves}', "
            "or use 'bigtree predict'."
        )


def size(model: Model, otherwise: dict[int, int]) -> tuple[int, int, int]:
    """Return the tests of a tree's SQL, the most WHENs that a row meets, and the most tests of one split."""
    nodes, tests, most_per_split = model.nodes, 0, 1
    whens = np.zeros(len(nodes), np.int64)  # that a row may meet on its way to each node
    for node, last in otherwise.items():
        column, children = model.features[nodes.feature[node]], nodes.children(node)
        blends = int(nodes.missing[node] == ALL_BRANCHES)
        for_null = blends * (1 + pa.types.is_floating(column.dtype))
        branches = [_count_tests(column, allowed_by(nodes, node, branch)) for branch in range(len(children))]
        tests += for_null + sum(branches) - branches[last - children[0]]
        most_per_split = max(most_per_split, for_null + max(branches))
        whens[children] = whens[node] + blends + len(children) - 1
    return tests, int(whens.max()), most_per_split


def _count_tests(column: TrainedColumn, allowed: Allowed) -> int:
    """Return how many of Trino's tests the SQL of one condition amounts to."""
    allowed, exceptions = with_missing_values(allowed, column.spelling.always_missing)
    conversions = column.is_uuid + column.is_binary + (column.spelling.spaces == TRIMMED)
    if part := column.date_part:
        conversions += 1 + bool(part.zone) + 2 * len(part.missing)
    calls = (len(column.path[1:]) + conversions) * (1 + allowed.missing)
    values = 1 if isinstance(allowed, Interval) else max(1, len(allowed.values))
    checks_nan = pa.types.is_floating(column.dtype) and (
        allowed.missing or (allowed.high is None if isinstance(allowed, Interval) else allowed.negated)
    )
    listed = values + (values + 2) // 4 if values < _SHORTEST_SET else _TESTS_FOR_A_SET  # A value costs a quarter more.
    return listed + allowed.missing + checks_nan + len(exceptions) + calls
