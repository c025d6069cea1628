"""Stored arrays in files: what is read, and when the files go."""

import mmap

import numpy as np
import pytest
from tables import random_table

from bigtree.builder import build
from bigtree.runtime.usage import PROCESS_USAGE
from bigtree.storage.store import Store

NUMBERS = np.arange(100_000)


@pytest.fixture
def store(tmp_path):
    return Store(on_disk=True, folder=str(tmp_path))


def test_a_file_lasts_as_long_as_any_array_in_it(store, tmp_path):
    first, second = store.put_all([NUMBERS[:3].astype(np.uint8), NUMBERS])
    part = second.slice(5, 8)
    del first, second
    assert part.load().tolist() == [5, 6, 7]
    del part
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("indices", "most_bytes"),
    [([], 0), ([99_999, 0, 1, 50_000], 3 * mmap.PAGESIZE), (range(0, 100_000, 100), NUMBERS.nbytes)],
)
def test_taking_a_few_items_reads_only_their_pages(store, indices, most_bytes):
    (_, stored), before = store.put_all([NUMBERS[:3], NUMBERS]), PROCESS_USAGE.read
    assert stored.take(np.array(indices, np.int64)).tolist() == list(indices)
    assert PROCESS_USAGE.read - before == most_bytes


def test_a_file_that_was_cut_short_is_an_error(store, tmp_path):
    stored = store.put(NUMBERS)
    next(tmp_path.iterdir()).write_bytes(b"short")
    with pytest.raises(OSError, match="cut short"):
        stored.load()


def test_a_partition_frees_each_block_as_it_goes(bench, monkeypatch):
    def measured(*arguments):
        before = PROCESS_USAGE.mark()
        partition = make_partition(*arguments)
        growths.append(PROCESS_USAGE.since(before))
        return partition

    growths, make_partition = [], build.Partition
    monkeypatch.setattr(build, "Partition", measured)
    plan = {"on_disk": True, "block_rows": 200, "bundle_rows": 500, "memory_rows": 500}
    bench.train(random_table(0, rows=4000), plan, threads=1)
    assert growths[0].peak_disk < growths[0].written / 4
