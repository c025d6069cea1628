"""Text gives the same tree however Parquet's dictionaries hold it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from bigtree import BigtreeError
from bigtree.data.parquet import column_stream

ROWS = 3000


def table_of_words():
    random = np.random.default_rng(0)
    codes = (500 ** random.random(ROWS)).astype(int)
    words = pa.array(np.char.add("wörd ", codes.astype(str)), mask=random.random(ROWS) < 0.1)
    return pa.table({"word": words, "x": random.random(ROWS), "y": (codes + (random.random(ROWS) < 0.2)) % 2})


def with_unused_values(table):
    values = pa.array([f"wörd {code}" for code in reversed(range(5000))])
    return table.set_column(
        0, "word", pa.DictionaryArray.from_arrays(pc.index_in(table["word"], values).chunk(0), values)
    )


@pytest.mark.parametrize("condition", [None, "x > 0.3"])
@pytest.mark.parametrize("most_values", [50, 600])
@pytest.mark.parametrize(
    ("prepare", "layout"),
    [
        (pa.table, {}),
        (pa.table, {"row_group_size": 700}),
        (pa.table, {"dictionary_pagesize_limit": 300, "write_batch_size": 50}),
        (with_unused_values, {"row_group_size": 700}),
    ],
)
def test_dictionaries_give_the_tree_of_plain_text(
    bench, tmp_path, monkeypatch, prepare, layout, most_values, condition
):
    table, plain, encoded = table_of_words(), tmp_path / "plain.parquet", tmp_path / "encoded.parquet"
    pq.write_table(table, plain, use_dictionary=False)
    pq.write_table(prepare(table), encoded, **layout)
    expected = bench.document(bench.train(plain, max_depth=3, filter=condition))
    for name, limit in {"_INDEXED_ROWS": 1000, "_INDEXED_VALUES": most_values}.items():
        monkeypatch.setattr(column_stream, name, limit)
    assert bench.document(bench.train(encoded, max_depth=3, filter=condition)) == expected
    assert any("categories" in node.get("split", {}) for node in expected["nodes"])


FRUIT = ["apple", "berry", "cherry", "date", "elder"]


def damaged(tmp_path, damage, checksums=False):
    """A file of five words, after `damage` has changed its bytes, given where the words' indices start."""
    path, codes = tmp_path / "fruit.parquet", np.random.default_rng(0).integers(0, 5, ROWS)
    table = pa.table({"word": pa.array(FRUIT).take(codes), "x": codes % 2, "y": codes % 3})
    pq.write_table(table, path, compression="none", write_page_checksum=checksums, write_statistics=False)
    path.write_bytes(damage(path.read_bytes(), pq.read_metadata(path).row_group(0).column(0).data_page_offset))
    return path


def test_a_dictionary_that_fails_its_checksum_is_refused(bench, tmp_path):
    with pytest.raises(BigtreeError, match="damaged"):
        bench.train(damaged(tmp_path, lambda data, _: data.replace(b"berry", b"merry"), checksums=True))


def test_an_index_beyond_its_dictionary_is_refused(bench, tmp_path):
    with pytest.raises(BigtreeError, match="damaged"):
        bench.train(damaged(tmp_path, lambda data, start: data[: start + 300] + b"\xff" * 3 + data[start + 303 :]))


def test_text_that_is_not_utf8_is_left_out_or_named(bench, tmp_path):
    path = damaged(tmp_path, lambda data, _: data.replace(b"berry", b"b\xe9rry"))
    assert bench.train(path).summary.left_out == {"word": "binary, not text"}
    with pytest.raises(BigtreeError, match="'word' has text that is not UTF-8"):
        bench.train(path, target="word")


def test_bytes_that_no_row_has_do_not_count(bench):
    codes = np.arange(ROWS) % 5
    words = pa.DictionaryArray.from_arrays(codes, pa.array([*map(str.encode, FRUIT), b"\xff"]))
    assert bench.train(pa.table({"word": words, "x": codes * 0, "y": codes % 2})).node_count == 3
