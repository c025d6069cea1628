"""The radix sort and the external sort give the order of NumPy's stable sort."""

import tempfile
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bigtree.lists.bins import bin_numbers, choose_bins
from bigtree.lists.external_sort import batches, distribute, sort_batch
from bigtree.lists.radix import sort_slices, sorted_by_key
from bigtree.storage.store import Store

few_examples = settings(derandomize=True, database=None, deadline=None, max_examples=30)


@st.composite
def key_arrays(draw):
    """Keys that are all equal, often equal or all different, and spread evenly or bunched near zero."""
    random, rows = np.random.default_rng(draw(st.integers(0, 1000))), draw(st.sampled_from([400, 90, 25, 1]))
    keys = random.integers(0, draw(st.sampled_from([2**64 - 2, 1000, 4, 1])), rows, np.uint64)
    if draw(st.booleans()):  # One pass of the radix sort then leaves most keys in one bucket.
        keys >>= random.integers(0, 64, rows, np.uint64)
    return keys + np.uint64(draw(st.booleans()))  # with or without missing keys


def sort_externally(keys, numbers, wanted, segment_rows, spill, payloads):
    """Sort keys that are tagged with their row numbers, in blocks of at most `segment_rows`. Return the segments."""
    rows, runs = np.arange(len(keys), dtype=np.uint32), []
    for start in range(0, len(keys), segment_rows):
        block = slice(start, start + segment_rows)
        block_payloads = None if payloads is None else payloads[block]
        runs.append(distribute(keys[block], rows[block], numbers[block], wanted, spill, block_payloads))
    return [segment for batch in batches(runs, segment_rows) for segment in sort_batch(batch, segment_rows, spill)]


@few_examples
@given(key_arrays(), st.lists(st.integers(0, 400), max_size=3))
def test_the_radix_sort_sorts_each_slice(keys, cuts):
    offsets = np.array([0, *sorted(cuts), len(keys)]).clip(max=len(keys))
    expected = np.concatenate([start + keys[start:stop].argsort(kind="stable") for start, stop in pairwise(offsets)])
    sorted_keys, rows = keys.copy(), np.arange(len(keys), dtype=np.uint32)
    sort_slices(sorted_keys, rows, offsets)
    assert np.array_equal(rows, expected)
    assert np.array_equal(sorted_keys, keys[expected])


@pytest.mark.parametrize("with_payloads", [False, True], ids=["tags", "payloads"])
@few_examples
@given(
    keys=key_arrays(),
    bins=st.sampled_from([3, 16]),
    unwanted=st.sets(st.integers(0, 15), max_size=2),
    segment_rows=st.sampled_from([40, 1000]),  # With 40, bins overfill their segments.
    on_disk=st.booleans(),
)
def test_the_external_sort_sorts_the_wanted_bins(with_payloads, keys, bins, unwanted, segment_rows, on_disk):
    starts = choose_bins([keys], bins)
    numbers, wanted = bin_numbers(keys, starts).astype(np.uint16), ~np.isin(np.arange(len(starts)), list(unwanted))
    payloads = np.arange(len(keys)) / 2 if with_payloads else None
    with tempfile.TemporaryDirectory() as folder:
        spill = Store(on_disk, folder)
        segments = sort_externally(keys, numbers, wanted, segment_rows, spill, payloads)

    sorted_rows, new_flags = [], []
    for segment in segments:
        entries = segment.entries.load()
        rows = segment.tags[entries >> 1] if with_payloads else entries >> 1
        bin_sizes = np.diff(segment.offsets)
        assert len(rows) <= segment_rows
        assert np.array_equal(segment.keys.load(), keys[rows])
        assert np.array_equal(numbers[rows], segment.first + np.arange(len(bin_sizes)).repeat(bin_sizes))
        if with_payloads:
            assert np.array_equal(segment.payloads[entries >> 1], payloads[rows])
        sorted_rows += rows.tolist()
        new_flags += (entries & 1).tolist()

    assert sorted_rows == [row for row in keys.argsort(kind="stable") if wanted[numbers[row]]]
    assert new_flags == [key != before for before, key in pairwise([None, *keys[sorted_rows].tolist()])]


@pytest.mark.parametrize("bits", [1, 8, 9, 17, 25, 32, 52, 64])
@pytest.mark.parametrize("outlier", [False, True])
def test_rows_are_sorted_stably_by_their_keys_in_a_column(bits, outlier):
    random = np.random.default_rng(bits)
    column = random.integers(0, 2**bits - 1, 9000, np.uint64, endpoint=True) >> random.integers(0, 9, 9000, np.uint64)
    column[::100] |= np.uint64(outlier << 63)  # The other keys then have equal leading digits.
    rows, offsets = random.permutation(9000)[:8000].astype(np.uint32), np.array([0, 0, 1, 20, 50, 1000, 8000])
    keys, sorted_rows = sorted_by_key(column, rows, offsets)
    expected = [row for start, stop in pairwise(offsets) for row in sorted(rows[start:stop], key=column.__getitem__)]
    assert sorted_rows.tolist() == expected
    assert keys.tolist() == column[expected].tolist()
