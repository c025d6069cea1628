"""Seeded random tables, public ones, and memory plans so tiny that small tables take every path."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigtree.tree import criteria


class Forcing(dict):
    """Changes to the memory plan, and the ways of working in `forced.py` that a run with them must take."""

    def __init__(self, changes, *ways):
        super().__init__(changes)
        self.ways = {*ways, *["stream"] * ("bundle_rows" in changes)}


STREAMED = {"bundle_rows": 0, "memory_rows": 0, "ranked_entries": 0}
PICKED = STREAMED | {"walked_rows": 0}  # with no room for sorted lists
SPILLED = STREAMED | {"on_disk": True, "block_rows": 600, "segment_rows": 250, "always_sort": True}
PLANS = {
    "in memory": Forcing({}, "grow in memory"),
    "streamed": Forcing(PICKED, "pick"),
    "plain SLIQ": Forcing(
        STREAMED | {"bounds": False, "always_sort": True}, "scan without bounds", "walk sorted lists"
    ),
    "refined": Forcing(STREAMED | {"always_refine": True, "class_list_rows": 0}, "refine"),
    "refined and sorted": Forcing(SPILLED | {"always_refine": True}, "refine", "walk sorted lists"),
    "merged": Forcing(PICKED | {"always_merge": True}, "merge"),
    "refined and merged": Forcing(PICKED | {"always_refine": True, "always_merge": True}, "refine", "merge"),
    "spilled": Forcing(SPILLED, "read keys from disk", "walk sorted lists"),
    "class list on disk": Forcing(
        SPILLED | {"class_list_rows": 0, "picked_rows": 0}, "spill class lists", "spill picked rows"
    ),
    "finished in memory": Forcing(
        STREAMED | {"on_disk": True, "block_rows": 500, "bundle_rows": 20, "memory_rows": 60},
        "partition",
        "grow in memory",
    ),
    "few nodes": Forcing({"nodes_in_memory": 30}, "divide in memory"),
    "few histograms": Forcing(STREAMED | {"max_slots": 20}, "count in groups"),
    "rounded": Forcing(PICKED | {"always_round": True, "block_rows": 300}, "route by rounded keys"),
    "rounded, refined and merged": Forcing(
        PICKED | {"always_round": True, "always_refine": True, "always_merge": True, "on_disk": True, "picked_rows": 0},
        "route by rounded keys",
        "merge",
    ),
}
OTHER_PLANS = list(PLANS.values())[1:]  # all but the one that a small table gets anyway
# The first is squared error by another name, and the second has `tests/training/test_uplift.py`.
CRITERIA = [name for name in criteria.CRITERIA if name not in ("friedman_mse", "uplift")]
REGRESSION_CRITERIA = [name for name in CRITERIA if criteria.CRITERIA[name].is_regression]


def random_table(seed, rows, classes=None, categories=6):
    """Numbers with and without ties, and categories; some have nulls. The label `y` depends on several."""
    random = np.random.default_rng(seed)
    classes = classes or random.choice([2, 2, 3, 5])
    columns = {
        "few": random.integers(0, 4, rows),
        "real": random.normal(size=rows),
        "word": random.integers(0, categories, rows),
        "tied": random.exponential(size=rows).round(1).astype(np.float32),
        "wide": random.integers(-(10**12), 10**12, rows // 3 + 1)[random.integers(0, rows // 3 + 1, rows)],
        "flag": random.random(rows) < 0.3,
    }
    signal = columns["real"] + columns["word"] % 3 + (columns["tied"] > 1) + random.normal(size=rows)
    columns["word"] = np.char.add("w", columns["word"].astype(str))
    masks = {name: random.random(rows) < random.choice([0, 0, 0.1, 0.5]) for name in columns}
    labels = (signal + masks["tied"]).astype(int) % classes
    return pa.table({name: pa.array(values, mask=masks[name]) for name, values in columns.items()} | {"y": labels})


def codes_table(seed, rows, classes):
    """Two columns of codes with long tails, one of them with nulls, and a number."""
    random = np.random.default_rng(seed)
    codes, few = (np.array([[900], [4000]]) ** random.random((2, rows))).astype(int), random.integers(0, 4, rows)
    signal = (random.normal(size=4000)[codes].sum(axis=0) + few + random.normal(size=rows)).clip(0, classes - 1)
    return pa.table(
        {
            "short": pa.array(codes[0].astype(str), mask=random.random(rows) < 0.1),
            "long": codes[1].astype(str),
            "few": few,
            "y": signal.astype(int) % classes,
        }
    )


def flags_table(seed, rows, classes):
    """Eleven flags, some with nulls, and four columns of four words."""
    random = np.random.default_rng(seed)
    flags, words = random.random((11, rows)) < 0.3, random.integers(0, 4, (4, rows))
    signal = random.normal(size=11) @ flags + words[2] + random.normal(size=rows)
    columns = {f"f{n}": pa.array(flag * 1, mask=random.random(rows) < n % 2 / 10) for n, flag in enumerate(flags)}
    columns |= {f"w{n}": word.astype(str) for n, word in enumerate(words)}
    return pa.table(columns | {"few": words[0] % 2, "y": signal.astype(int) % classes})


def with_outcomes(table, seed, regression, targets, weights):
    """The table with targets `y` and perhaps `z`, and with weights `w` that are "whole", "real" or None."""
    random, labels = np.random.default_rng([seed, 1]), table["y"].to_numpy()
    values = [labels, (labels + table["few"].fill_null(2).to_numpy() + (random.random(len(table)) < 0.2)) % 3]
    if regression:  # Few digits make many ties.
        values = [(target + random.normal(size=len(target))).round(seed % 3 * 3) for target in values]
    columns = dict(zip("yz"[:targets], values, strict=False))
    if weights:
        columns["w"] = random.integers(1, 5, len(table)) if weights == "whole" else random.lognormal(size=len(table))
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def table_for(criterion, seed, rows, weights, targets=1, categories=4):
    """A random table whose targets suit the criterion."""
    table = random_table(seed, rows, categories=categories)
    table = with_outcomes(table, seed, criterion in REGRESSION_CRITERIA, targets, weights)
    for name in "yz"[: targets * (criterion == "poisson")]:  # Many are then 0.
        table = table.set_column(table.column_names.index(name), name, [table[name].to_numpy().clip(min=0)])
    return table


def find_public(name):
    """Return the path of a public set or of another file beside the sets, or None. See public_data/README.md."""
    folders = Path(__file__).with_name("public_data"), Path(__file__).parents[2] / "shared" / "data"
    return next((path for each in folders for path in (each / f"{name}.parquet", each / name) if path.exists()), None)


J48_SETS = "contact_lenses german_credit hypothyroid iris labor mushroom soybean vote weather_numeric".split()
J48_OPTIONS = {  # seed: its flags, and ours
    **dict.fromkeys([20, 21, 22, 38, 40], ((), {})),
    25: (("-S",), {"subtree_raising": False}),
    26: (("-C", "0.05"), {"confidence": 0.05}),
    27: (("-M", "7"), {"min_samples_leaf": 7}),
}


def j48_table(seed):
    """With few enough digits that J48 neither merges nor rounds the values."""
    table = random_table(seed, rows=400, classes=5)
    columns = {name: table[name] for name in ("few", "word", "flag")} | {"target": table["y"]}
    return pa.table(columns | {name: pc.round(table[name].cast(pa.float64()), 2) for name in ("real", "tied")})


def rows_of_nodes(nodes, leaves):
    """The rows that reach each node of a model file, given the leaf that each row ends in."""
    rows = [np.flatnonzero(leaves == number) for number in range(len(nodes))]
    for number in reversed(range(len(nodes))):
        if "children" in nodes[number]:
            rows[number] = np.sort(np.concatenate([rows[child] for child in nodes[number]["children"]]))
    return rows
