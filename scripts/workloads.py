"""Synthetic tables for the benchmarks. In each, the label is `target`."""

from pathlib import Path

import numpy as np

from bigtree.loans import applicants, write_files


def dense(random, rows):
    """28 continuous columns and two classes that overlap, so that no node becomes pure early."""
    x = random.standard_normal((28, rows), np.float32)
    linear = x[:12].T @ np.linspace(1, 0.2, 12, dtype=np.float32)
    noise = 1.5 * random.standard_normal(rows, np.float32)
    score = linear + x[0] * x[12] + 1.5 * np.sin(2 * x[13]) + abs(x[14]) + noise
    return {f"x{number:02}": x[number] for number in range(28)} | {"target": (score > 0.8).astype(np.int8)}


GENERATORS = {"dense": dense, "loans": applicants}
TEST_ROWS = 200_000


def prepare(workload: str, rows: int, parent: Path) -> tuple[Path, Path]:
    """The folders of the training and the test rows. They are written unless they are there."""
    folders = parent / f"{workload}-{rows}", parent / f"{workload}-test"
    for seed, (folder, size) in enumerate(zip(folders, (rows, TEST_ROWS), strict=True)):
        if not folder.exists():
            draft = folder.with_suffix(".partial")
            write_files(GENERATORS[workload], size, draft, seed)
            draft.rename(folder)
    return folders
