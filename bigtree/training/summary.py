"""What a run did, beyond what the model holds."""

from dataclasses import dataclass

from bigtree.tree.metrics import Measures


@dataclass(frozen=True)
class Summary:
    """Sizes are in bytes. A peak of memory is that of a whole process, since it started."""

    files: list[str]
    rows: int
    held_out_rows: int
    unlabelled_rows: int
    weightless_rows: int
    left_out: dict[str, str]  # column: reason
    likely_leaks: dict[str, str]  # column: reason
    grown_nodes: int
    test: Measures | None  # on the rows of `test_fraction`
    validation: Measures | None
    seconds: float
    seconds_by_phase: dict[str, float]
    memory_budget: int
    peak_memory: int
    peak_memory_by_worker: dict[str, int]
    peak_disk: int
