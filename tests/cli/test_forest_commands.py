"""The commands, given a forest."""

import json
import shlex

import numpy as np
import pyarrow.parquet as pq
import pytest
from forests import forest_of
from servers import in_process_client
from tables import random_table
from typer.testing import CliRunner

from bigtree import BigtreeError
from bigtree.cli.main import app

TABLE = random_table(0, rows=300, classes=2)


@pytest.fixture(scope="module")
def forest():
    return forest_of(TABLE, 3, max_depth=4)


@pytest.fixture
def run(bench, forest, monkeypatch):
    """Runs a command in a folder with `data.parquet` and `forest.json.zst`."""
    monkeypatch.chdir(bench.folder)
    bench.write(TABLE, "data.parquet", row_group_size=100)
    forest.save("forest.json.zst")
    return lambda words: CliRunner().invoke(app, shlex.split(words), catch_exceptions=False)


def test_show_explain_and_export(run, forest):
    summary = run("show forest.json.zst").stdout
    assert f"trees        3\nnodes        {forest.node_count} in all" in summary and "Importance:" in summary
    assert run("show forest.json.zst --tree 2").stdout.startswith(forest.trees[2].export("text"))
    explained = run("explain forest.json.zst data.parquet --tree 1 --node 2 --json").stdout
    assert json.loads(explained) == forest.trees[1].explain(TABLE, 2)
    run("export forest.json.zst --format table -o nodes.parquet")
    assert pq.read_table("nodes.parquet") == forest.to_table()
    for words in ("prune forest.json.zst -o less.json", "prune forest.json.zst --path"):
        with pytest.raises(BigtreeError, match="A forest is not pruned"):
            run(words)


def test_evaluate_requires_and_shuffles(run, forest):
    done = run("evaluate forest.json.zst data.parquet --permutation --seed 3 --require 'auc>0.9999'")
    name, falls = next(iter(forest.evaluate(TABLE, permutation=True, random_state=3)["permutation"].items()))
    lines = [line.split() for line in done.stdout.splitlines()]
    assert done.exit_code == 3 and ["trees", "3"] in lines
    assert [name, f"{falls['accuracy']:.2%}", f"{falls['log_loss']:.4f}"] in lines


def test_predict_writes_files_and_folders_here_and_on_a_cluster(run, forest):
    expected = np.column_stack([forest.predict(TABLE), forest.predict_proba(TABLE), forest.apply(TABLE)])
    with in_process_client() as client:
        for where in ("", f"--scheduler {client.scheduler.address}"):
            for output in ("out.parquet", "out/"):
                run(f"predict forest.json.zst data.parquet --proba --leaf -q -o {output} {where}")
                written = pq.read_table(output)
                assert written.column_names == ["prediction", "proba_0", "proba_1", "leaf_0", "leaf_1", "leaf_2"]
                assert np.array_equal(np.column_stack(written.columns), expected)
        on_cluster = forest.evaluate("data.parquet", permutation=True, client=client)
    assert on_cluster == forest.evaluate("data.parquet", permutation=True)
