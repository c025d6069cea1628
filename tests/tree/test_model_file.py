"""The model file: its schema, its meaning, its compression, and what damage to it does."""

import json
from importlib.resources import files

import jsonschema
import pyarrow as pa
import pytest
from tables import random_table, with_outcomes

import bigtree
from bigtree import BigtreeError

SCHEMA = json.loads(files("bigtree.tree").joinpath("model.schema.json").read_text())
KINDS = {  # name: (regression, targets, kind of weights, options)
    "plain": (False, 1, None, {}),
    "partly pruned": (False, 1, None, {"prune": "mdl-partial"}),
    "weighted regression": (True, 2, "real", {}),
    "weighted classes": (False, 2, "real", {"class_weight": "balanced"}),
    "c45": (False, 1, None, {"algorithm": "c45"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_file_follows_the_shipped_schema(bench, kind):
    regression, targets, weights, options = KINDS[kind]
    table = with_outcomes(random_table(3, rows=150), 0, regression, targets, weights)
    jsonschema.validate(bench.document(bench.fit(table, **options)), SCHEMA)


def test_the_file_alone_says_where_each_row_goes(bench):
    tree, rows = bench.train(random_table(4, rows=600)), random_table(5, rows=600, categories=9)
    document = bench.document(tree)

    def leaf(row, number=0):
        while split := document["nodes"][number].get("split"):
            value = row[document["features"][split["feature"]]["name"]]
            if value is None:
                branch = split["missing"]
            elif "categories" in split:
                branch = next(
                    (b for b, listed in enumerate(split["categories"]) if value in listed), split["otherwise"]
                )
            else:
                branch = split["threshold"] is not None and value > split["threshold"]
            number = document["nodes"][number]["children"][branch]
        return number

    assert tree.apply(rows).tolist() == [leaf(row) for row in rows.to_pylist()]


def test_the_rows_of_categories_are_kept_while_their_column_is_tested(bench):
    tree = bench.train({"x": list("abbcccd"), "y": [0, 0, 0, 1, 1, 1, 1]})
    assert bench.document(bench.reloaded(tree))["features"][0]["category_rows"] == [1, 2, 3, 1]
    assert '{"b", "a"}' in bench.reloaded(tree).export() == tree.export()
    assert bench.document(tree.prune(ccp_alpha=1))["features"][0].keys().isdisjoint(["categories", "category_rows"])


def key_paths(value, path=()):
    """Yield the keys that lead to each value in a JSON document, at any depth."""
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from key_paths(child, (*path, key))


@pytest.mark.parametrize(
    "options", [{}, {"task": "regression"}, {"algorithm": "c45", "class_weight": "balanced", "min_samples_leaf": 1}]
)
def test_any_damage_is_refused_or_harmless(bench, options):
    table = {"x": [1, 2, 3, 3], "w": ["a", "a", "a", "b"], "y": [0, 1, 1, 0]}
    text, path, refused = bench.saved(bench.train(table, **options)).read_text(), bench.folder / "damaged.json", 0
    for *parents, key in key_paths(json.loads(text)):
        for damage in (None, -1, 0, 10**30, 0.5, "text", [], {}, [[1]], "delete"):
            holder = document = json.loads(text)
            for parent in parents:
                holder = holder[parent]
            if damage == "delete":
                del holder[key]
            else:
                holder[key] = damage
            path.write_text(json.dumps(document))
            try:
                tree = bigtree.load(path)
                assert tree.apply(table).max() < tree.node_count == tree.export().count("\n")
            except BigtreeError:
                refused += 1
    assert refused > 400


@pytest.mark.parametrize(("ending", "codec"), [("gz", "gzip"), ("zst", "zstd")])
def test_a_model_is_compressed_if_its_name_says_so(bench, ending, codec):
    tree, path = bench.train(random_table(0, rows=200)), bench.folder / f"tree.json.{ending}"
    tree.save(path)
    text, first = bench.saved(tree).read_bytes(), path.read_bytes()
    assert pa.input_stream(path, compression=codec).read() == text
    bigtree.load(path).save(path)
    assert path.read_bytes() == first
    path.write_bytes(first[:-20])
    with pytest.raises(BigtreeError, match="is damaged"):
        bigtree.load(path)
    path.write_bytes(text)  # as format 1 was saved under any name
    assert bigtree.load(path).node_count == tree.node_count


def test_date_parts_follow_the_schema_and_damage_to_them_is_refused(bench):
    table = {"at": pa.array([0, 10**8], pa.timestamp("s", "Asia/Tokyo")), "y": [0, 1]}
    document, path = bench.document(bench.train(table, date_parts="at")), bench.folder / "damaged.json"
    jsonschema.validate(document, SCHEMA)
    part = {"column": "at", "type": "timestamp[ms, tz=UTC]", "part": "time_of_day", "zone": "Asia/Tokyo"}
    assert document["features"][0]["date_part"] == part
    for damage in ({"part": "year"}, {"part": "day"}, {"type": "int64"}, {"zone": None}, {"column": "at.day"}):
        document["features"][0]["date_part"] = part | damage
        path.write_text(json.dumps(document))
        with pytest.raises(BigtreeError, match="is damaged"):
            bigtree.load(path)
