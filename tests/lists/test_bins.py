"""Bins are intervals of keys, and the fast search for a key's bin agrees with NumPy's."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bigtree.lists.attribute_list import BinnedColumn
from bigtree.lists.bins import BINS, bin_numbers, choose_bins, may_differ
from bigtree.lists.keys import MISSING

few_examples = settings(derandomize=True, database=None, deadline=None, max_examples=40)
bin_counts = st.sampled_from([3, 8, BINS, 2048])


@st.composite
def key_arrays(draw):
    """Keys of any width that are spread evenly or bunched near zero, with some missing and some that are frequent."""
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    dtype, rows = draw(st.sampled_from([np.uint32, np.uint64])), draw(st.sampled_from([1, 5, 100, 1500]))
    keys = random.integers(0, draw(st.sampled_from([2, 300, np.iinfo(dtype).max])), rows, dtype)
    if draw(st.booleans()):
        keys >>= random.integers(0, 8 * keys.itemsize, rows, dtype)
    keys[random.random(rows) < draw(st.sampled_from([0, 0.3]))] = keys[0]
    keys[random.random(rows) < draw(st.sampled_from([0, 0.3]))] = MISSING
    return keys


def searched(keys, starts):
    return np.searchsorted(starts, keys.astype(np.uint64), side="right") - 1


@few_examples
@given(key_arrays(), bin_counts)
def test_starts_rise_and_the_missing_key_has_the_first_bin_to_itself(keys, bins):
    starts = choose_bins([keys], bins)
    assert starts[:2].tolist() == [MISSING, 1]
    assert np.all(starts[:-1] < starts[1:])
    assert len(starts) <= bins


@few_examples
@given(key_arrays(), bin_counts)
def test_bin_numbers_are_those_of_a_binary_search(sample, bins):
    starts = choose_bins([sample], bins)
    highest_key = np.iinfo(sample.dtype).max - 1
    edges = np.concatenate([starts, starts[1:] - 1, np.array([highest_key], np.uint64)]).clip(max=highest_key)
    keys = np.concatenate([sample, edges.astype(sample.dtype)])
    numbers = bin_numbers(keys, starts)
    assert np.array_equal(numbers, searched(keys, starts))
    assert numbers.itemsize == (1 if len(starts) <= BINS else 2)


def test_a_frequent_value_gets_a_bin_of_its_own():
    keys = np.concatenate([np.arange(1, 1000), np.full(500, 321)]).astype(np.uint32)
    starts = choose_bins([keys], 16)
    assert starts[~may_differ(starts)].tolist() == [MISSING, 321]


@few_examples
@given(key_arrays(), bin_counts)
def test_merged_bins_still_hold_their_rows_and_single_values_stay_apart(keys, bins):
    starts = choose_bins([keys], bins)
    numbers = bin_numbers(keys, starts)
    merged = BinnedColumn(0, starts).halved().halved()
    assert np.array_equal(merged.map.bins_of(numbers), searched(keys, merged.starts))
    assert set(starts[~may_differ(starts)]) <= set(merged.starts[~may_differ(merged.starts)])
