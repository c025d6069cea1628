"""Text gives the same tree however Parquet's dictionaries hold it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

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
@pytest.mark.parametrize("most_values", [50, 10_000])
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
    for name, limit in {"_COLUMN_ROWS": 400, "_INDEXED_ROWS": 1000, "_INDEXED_VALUES": most_values}.items():
        monkeypatch.setattr(column_stream, name, limit)
    assert bench.document(bench.train(encoded, max_depth=3, filter=condition)) == expected
    assert any("categories" in node.get("split", {}) for node in expected["nodes"])
