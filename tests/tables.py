"""Seeded random tables, and memory plans so tiny that small tables take every path."""

import numpy as np
import pyarrow as pa

STREAMED = {"bundle_rows": 0, "memory_rows": 0}
SPILLED = STREAMED | {"on_disk": True, "block_rows": 600, "segment_rows": 250, "always_sort": True}
PLANS = {
    "in memory": {},
    "streamed": STREAMED,
    "plain SLIQ": STREAMED | {"bounds": False, "always_sort": True},
    "refined": STREAMED | {"always_refine": True, "class_list_rows": 0},
    "refined and sorted": SPILLED | {"always_refine": True},
    "spilled": SPILLED,
    "class list on disk": SPILLED | {"class_list_rows": 0, "picked_rows": 0},
    "finished in memory": {"on_disk": True, "block_rows": 500, "bundle_rows": 20, "memory_rows": 60},
    "few nodes": {"nodes_in_memory": 30},
    "few histograms": STREAMED | {"max_slots": 20},
}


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
