"""The text of the model file: its exact bytes, the other layouts that open, and the memory that it may take."""

import gzip
import json
import math
import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from tables import random_table, with_outcomes

import bigtree
from bigtree import BigtreeError
from bigtree.data.columns.trained import TrainedColumn
from bigtree.evaluation.loading import load_within
from bigtree.storage.location import Location
from bigtree.tree import footprint
from bigtree.tree.file import model_file as model_file
from bigtree.tree.file import node_writer as node_writer
from bigtree.tree.footprint import Footprint
from bigtree.tree.model import Model, Schema
from bigtree.tree.nodes import Categories, Nodes
from bigtree.tree.stats import Stats
from bigtree.tree.target import Target

KINDS = {  # name: (regression, targets, kind of weights, options)
    "partly pruned": (False, 1, None, {"prune": "mdl-partial"}),
    "weighted regression": (True, 2, "real", {}),
    "weighted classes": (False, 2, "real", {"class_weight": "balanced"}),
    "c45": (False, 1, None, {"algorithm": "c45"}),
}
LAYOUTS = {
    "compact": lambda document: json.dumps(document, separators=(",", ":")).encode(),
    "sorted and indented": lambda document: json.dumps(document, indent=2, sort_keys=True).encode(),
    "nodes first": lambda document: json.dumps(dict(reversed(document.items()))).encode(),
    "whole doubles as integers": lambda document: re.sub(r"\.0(?=[],}])", "", json.dumps(document)).encode(),
    "an escaped key": lambda document: json.dumps(document).replace('"nodes"', r'"n\u006fdes"').encode(),
    "notes": lambda document: json.dumps({"note": {"nodes": [1]}, **document}).encode(),
    "byte order mark": lambda document: json.dumps(document, indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda document: json.dumps(document, ensure_ascii=False).encode("utf-16"),
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("bigtree.tree.file.text.BATCH_BYTES", 1000)
    monkeypatch.setattr(node_writer, "_NODES_AT_ONCE", 50)


@pytest.fixture
def tree(bench):
    return bench.train(random_table(0, rows=200))


def model_with(tests, dtype, values=None):
    """A regression tree that has these tests of one feature, and these values in its first nodes."""
    splits, size = len(tests), 2 * len(tests) + 1
    inner, rows, value = np.arange(size) < splits, np.ones(size, np.int64), np.zeros(size)
    for node in reversed(range(splits)):
        rows[node] = rows[2 * node + 1] + rows[2 * node + 2]
    value[: len(values or ())] = values or ()
    stats = Stats(rows, rows, abs(value)[:, None], value[:, None, None], np.empty((size, 1, 0), np.int64))
    test = np.fromiter([*tests, *[None] * (splits + 1)], object)
    nodes = Nodes(stats, 2 * inner, inner - 1, test, np.zeros(size, int), np.zeros(size, bool))
    schema = Schema([Target("y", pa.float64())], [TrainedColumn("x", dtype, isinstance(tests[0], Categories))])
    return Model(schema, {"criterion": "squared_error"}, [nodes])


def checked_text(model):
    """Return a model's text, once its nodes are known to be as Python's own encoder writes them."""
    text = model_file.dumps(model)
    lines = ",\n".join(json.dumps(node, ensure_ascii=False) for node in json.loads(text)["nodes"])
    assert text.endswith(f'\n"nodes": [\n{lines}\n]}}\n'.encode())
    return text


@pytest.mark.parametrize("kind", KINDS)
def test_every_layout_opens_as_the_same_model(bench, kind):
    regression, targets, weights, options = KINDS[kind]
    text = checked_text(
        bench.fit(with_outcomes(random_table(3, 150), 0, regression, targets, weights), **options).model
    )
    for name, layout in LAYOUTS.items():
        again = model_file.dumps(model_file.loads(layout(json.loads(text)), name))
        assert again.partition(b'"nodes"')[2] == text.partition(b'"nodes"')[2], name
        assert json.loads(again) == json.loads(text), name


@pytest.fixture(params=[{"prune": "none"}, {"trees": 3}], ids=["tree", "forest"], scope="module")
def saved(request):
    """The text of a tree, and of a forest."""
    return model_file.dumps(bigtree.train(random_table(0, 200), "y", **request.param).model)


def test_the_saved_layout_is_streamed_wherever_its_batches_end(saved, monkeypatch):
    monkeypatch.delattr("bigtree.tree.file.text.whole")
    for size in (20, 21, 137, 1000, 1 << 20):
        monkeypatch.setattr("bigtree.tree.file.text.BATCH_BYTES", size)
        for content in (saved, saved.rstrip(), gzip.compress(saved)):
            assert model_file.dumps(model_file.loads(content, "saved")) == saved


@pytest.mark.parametrize("name", ["format1/c45", "format1/targets", "format2/csv", "format2/forest"])
def test_the_files_of_earlier_versions_are_streamed(name, monkeypatch):
    path = Path(__file__).parent / f"{name}.json"
    monkeypatch.delattr("bigtree.tree.file.text.whole")
    assert model_file.load(Location.of(path)).node_count == path.read_text("utf-8").count('{"rows"')


EDITS = {
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "a node over several lines": lambda text: text.replace(b', "children": [', b',\n"children": [\n'),
    "a bracket that starts a line": lambda text: text.replace(b"]},\n", b"\n]},\n"),
    "a line that ends within a node": lambda text: text.replace(b'}, "children"', b'},\n"children"'),
    "two nodes on a line": lambda text: text.replace(b',\n{"rows"', b', {"rows"'),
    "blank lines": lambda text: text.replace(b"},\n", b"},\n\n"),
    "no line break after the last node": lambda text: text.replace(b"}\n]}", b"}]}"),
    "a note at the end": lambda text: text[:-2] + b', "note": 1}',
    "nodes in a note": lambda text: text.replace(b'"settings"', b'"note": {\n"nodes": [\n1]},\n"settings"'),
    "the settings last": lambda text: re.sub(rb'("settings".*?),\n(.*)}\n', rb"\2, \1}", text, flags=re.DOTALL),
}


def test_an_edit_of_the_layout_keeps_the_model(saved):
    for name, edit in EDITS.items():
        assert edit(saved) != saved, name
        assert model_file.dumps(model_file.loads(edit(saved), name)) == saved, name


def test_a_file_that_is_cut_or_lacks_a_comma_is_damaged(saved):
    cut = [saved[:size] for size in [*range(0, len(saved), 397), *range(len(saved) - 12, len(saved) - 1)]]
    commas = [found.start() for found in re.finditer(b",\n", saved)][::5]
    for content in [*cut, *(saved[:place] + saved[place + 1 :] for place in commas), saved + b"{}"]:
        with pytest.raises(BigtreeError, match="is damaged"):
            model_file.loads(content, "damaged")


def test_another_layout_that_does_not_fit_names_the_way_out(bench, tree):
    path = bench.saved(tree)
    size = model_file.load_counted(Location.of(path), Footprint())[1]
    path.write_text(json.dumps(json.loads(path.read_text()), indent=40))
    with pytest.raises(BigtreeError, match=r"must be read whole.*save it again"):
        model_file.load_counted(Location.of(path), Footprint(size))
    bigtree.load(path).save(path)
    assert model_file.load_counted(Location.of(path), Footprint(size))[1] == size


def test_a_node_that_is_too_long_to_parse_names_a_limit_that_would_do(bench):
    def refuse(size):
        raise MemoryError(size)

    model_file.save(
        model_with([Categories([["x" * 50_000], []], 1)], pa.string()), path := Location.of(bench.folder / "m")
    )
    with pytest.raises(MemoryError) as error:
        model_file.load_counted(path, Footprint(100_000, refuse))
    assert model_file.load_counted(path, Footprint(error.value.args[0], refuse))[0].node_count == 3


def test_doubles_keep_their_spelling_and_their_last_bit():
    random = np.random.default_rng(0)
    powers = np.concatenate([10.0 ** np.arange(-9, 24), 2.0 ** np.arange(-20, 70)])
    edges = [0.0, -0.0, 5e-324, 1.7976931348623157e308, *(2.0**50 + np.arange(8) / 4).tolist()]
    drawn = random.choice([-1, 1], 2000) * 10 ** random.uniform(-8, 20, 2000)
    doubles = edges + np.concatenate([powers, np.nextafter(powers, 0), drawn, drawn.astype(np.float32)]).tolist()
    tests = [*doubles, math.inf, -math.inf, None]
    nodes = model_file.loads(checked_text(model_with(tests, pa.float64(), doubles)), "doubles").nodes
    assert list(map(repr, nodes.test[: len(tests)])) == list(map(repr, tests))
    assert nodes.stats.value[: len(doubles)].tobytes() == np.array(doubles).tobytes()


def test_a_negative_zero_among_whole_values_keeps_its_sign():
    text = checked_text(model_with([1.0], pa.float64(), [-0.0, 2.0]))
    assert model_file.dumps(model_file.loads(text, "zero")) == text


@pytest.mark.parametrize(
    ("dtype", "tests"),
    [
        (pa.decimal256(76, 3), [10**76 - 1, -(2**64) - 1, 5]),
        (pa.uint64(), [2**64 - 1, 2**53, 2**53 - 1]),
        (pa.timestamp("ns"), [2**63 - 1, 1]),
        (pa.string(), [Categories([['}, {"rows": 1', "\\", "}, {", "rows"], ["\x00\x1f\x7f\b\n\u2028é😀/"]], 1)]),
        (pa.float64(), [Categories([[1e-7, 1e22, math.inf], [0.5]], 0)]),
        (pa.bool_(), [Categories([[True], [False]], 0)]),
    ],
    ids=lambda value: str(value) if isinstance(value, pa.DataType) else "",
)
def test_tests_come_back_exactly(dtype, tests):
    nodes = model_file.loads(checked_text(model_with(tests, dtype)), "tests").nodes
    assert repr(nodes.test[: len(tests)].tolist()) == repr(tests)


def test_an_integer_beyond_64_bits_may_lack_its_quotes():
    text = model_file.dumps(model_with([7], pa.int64())).replace(b'"threshold": 7', b'"threshold": %d' % (2**65 + 1))
    assert model_file.loads(text, "wide").nodes.test[0] == 2**65 + 1


def test_a_wide_decimal_still_tells_neighbours_apart(bench):
    table = {"x": pa.array([Decimal(10**37), Decimal(10**37 + 1)], pa.decimal128(38, 0)), "y": [0, 1]}
    assert bench.reloaded(bench.train(table)).predict(table).tolist() == [0, 1]


@pytest.mark.parametrize("ending", ["json", "json.zst"])
def test_several_trees_are_saved_as_trees(bench, tree, ending):
    singles = [replace(tree.model, trees=[tree.model.cut_at(depth).nodes]) for depth in (None, 0, 2)]
    forest = replace(tree.model, settings=tree.settings | {"trees": 3}, trees=[single.nodes for single in singles])
    path = bench.folder / f"forest.{ending}"
    document = json.loads(model_file.dumps(forest))
    assert "nodes" not in document
    assert document["trees"] == [{"nodes": json.loads(model_file.dumps(single))["nodes"]} for single in singles]
    model_file.save(forest, Location.of(path))
    assert model_file.dumps(model_file.load(Location.of(path))) == model_file.dumps(forest)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": "many"}, r"damaged \(Expected `int`, got `str` - at `nodes\[40]\.rows`\)"),
        ({"value": [1]}, "a node has a wrong list of numbers"),
        ({"rows": 10**6}, "its rows do not add up"),
        ({"split": None, "children": [41, 42]}, "node 40 has wrong children"),
    ],
)
def test_damage_to_a_late_node_is_named(bench, tree, change, message):
    document = bench.document(tree)
    document["nodes"][40] |= change
    with pytest.raises(BigtreeError, match=message):
        model_file.loads(json.dumps(document).encode(), "edited")


def test_bad_syntax_is_named_by_its_line(tree):
    lines = model_file.dumps(tree.model).split(b"\n")
    lines[59] = lines[59].replace(b'"rows":', b'"rows"')
    with pytest.raises(BigtreeError, match=r"damaged \(Expecting ':' delimiter: line 60 column 9\)"):
        model_file.loads(b"\n".join(lines), "edited")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"nodes": [{"id": 1}], "links": []}', "is not a bigtree model"),
        (b"[1, 2]", "is not a bigtree model"),
        (b'{"format": "bigtree", "nodes": [[1, 2]], "version": 4}', "has model format 4, which is newer"),
        (b'{"format": "bigtree", "nodes": [{"rows": NaN}]}', "NaN is not JSON"),
        (b"", "is damaged"),
    ],
)
def test_the_kind_of_file_is_judged_before_its_nodes(text, message):
    with pytest.raises(BigtreeError, match=message):
        model_file.loads(text, "other")


@pytest.mark.parametrize("ending", ["json", "json.gz"])
def test_a_model_that_is_too_large_names_the_least_budget_that_opens_it(bench, tree, monkeypatch, ending):
    monkeypatch.setattr(footprint, "_ONE_TREE", footprint._ONE_TREE._replace(node=10 << 20))
    tree.save(path := bench.folder / f"tree.{ending}")
    with pytest.raises(BigtreeError, match="too small for the model") as error:
        load_within([Location.of(path)], "384MiB")
    enough = int(re.search(r"--memory (\d+)MiB", str(error.value))[1])
    assert len(load_within([Location.of(path)], f"{enough}MiB")[0][0].nodes) == tree.node_count
    with pytest.raises(BigtreeError, match=f"--memory {enough}MiB"):
        load_within([Location.of(path)], f"{enough - 1}MiB")
