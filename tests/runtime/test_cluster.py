"""Training and scoring on real Dask workers, and with a real S3 server."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import fsspec
import pyarrow.parquet as pq
import pytest
from servers import DaskCluster, s3_options, s3_server, unreliable_proxy, wait_for
from tables import SPILLED, random_table, with_outcomes

import bigtree
from bigtree import BigtreeError, TransientError
from bigtree.runtime.progress import Progress

pytestmark = pytest.mark.usefixtures("quick_pilot")

TABLE = random_table(0, rows=4000, classes=3)
PLAN = SPILLED | {"block_rows": 1000, "segment_rows": 2000, "bundle_rows": 300, "memory_rows": 300}
OPTIONS = {"max_depth": 9, "prune": "mdl"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def s3_port():
    with s3_server() as port:
        fsspec.filesystem("s3", **s3_options(port)).mkdir("lake")
        yield port


@pytest.fixture
def data(bench):
    """A folder that holds `TABLE` in four files."""
    for number in range(4):
        bench.write(TABLE[1000 * number :][:1000], f"data/{number}.parquet")
    return bench.folder / "data"


@pytest.fixture
def expected(bench):
    """The bytes of the model that one machine trains on `TABLE`."""
    return bench.saved(bench.train(TABLE, **OPTIONS)).read_bytes()


def train_on(cluster, bench, data, plan=PLAN, **options):
    """Train on a cluster, and return the model's bytes."""
    options = {"client": cluster.client, **OPTIONS, **options}
    return bench.saved(bench.train(data, plan, **options)).read_bytes()


class DuringPhase(Progress):
    """A progress display that calls `action` on another thread, just after the phase of this name first begins."""

    def __init__(self, name, action):
        self.name, self.thread = name, threading.Timer(0.03, action)

    @contextmanager
    def phase(self, name, rows):
        if name == self.name and not self.thread.ident:
            self.thread.start()
        yield


@pytest.mark.parametrize(("workers", "class_list_rows"), [(1, 4000), (4, 4000), (2, 0)])
def test_any_number_of_workers_gives_the_same_bytes(cluster, bench, data, expected, workers, class_list_rows):
    assert train_on(cluster.scale(workers), bench, data, PLAN | {"class_list_rows": class_list_rows}) == expected


@pytest.mark.parametrize(("plan", "phase"), [(PLAN, "level 2"), ({}, "growing trees")])
def test_a_forest_has_the_same_bytes_and_score_although_a_worker_dies(cluster, bench, data, plan, phase):
    local, progress = bench.train(TABLE, trees=5, max_depth=5), DuringPhase(phase, cluster.scale(2).kill_worker)
    forest = bench.train(data, plan, trees=5, max_depth=5, client=cluster.client, progress=progress)
    progress.thread.join()
    assert bench.saved(forest).read_bytes() == bench.saved(local).read_bytes()
    assert forest.summary.out_of_bag["confusion"] == local.summary.out_of_bag["confusion"]


@pytest.mark.parametrize("options", [{"max_samples": 1500}, {"validation": TABLE[:900], "task": "regression"}])
def test_boosted_trees_have_the_same_bytes_although_a_worker_dies(cluster, bench, data, options):
    class AfterADraw(Progress):
        killed = False

        def announce(self, text):
            if text.startswith("round 20,") and not self.killed:
                self.killed = True
                cluster.kill_worker()

    options = {"algorithm": "boosting", "max_depth": 3, "learning_rate": 0.3, "prune": None, **options}
    expected = bench.train(TABLE, **options)
    assert len(expected.held_out_losses) > 21
    found = train_on(cluster.scale(2), bench, data, progress=AfterADraw(), **options)
    assert found == bench.saved(expected).read_bytes()


@pytest.mark.parametrize("trees", [None, 3])
@pytest.mark.parametrize("options", [{"quantile": [0.1, 0.9]}, {"treatment": "flag", "filter": "flag IS NOT NULL"}])
def test_quantiles_effects_and_held_out_figures_have_the_bytes_of_one_machine(cluster, bench, data, options, trees):
    options = options | {"trees": trees, "max_depth": 3, "prune": "none", "task": "regression", "test_fraction": 0.2}
    expected = bench.train(TABLE, **options)
    assert train_on(cluster.scale(2), bench, data, **options) == bench.saved(expected).read_bytes()
    reading = {"data": data, "filter": options.get("filter")}
    assert expected.to_table(client=cluster.client, **reading) == expected.to_table(**reading)


def test_folds_follow_time_on_a_cluster(cluster, data):
    options = {"order_by": "real", "filter": '"real" IS NOT NULL', "folds": 2, "max_depth": 2, "prune": "none"}
    found, expected = (bigtree.cv(data, "y", client=each, **options) for each in (cluster.scale(2).client, None))
    assert found["accuracy"] == expected["accuracy"] and found["total_rows"] == expected["total_rows"]


def test_refitting_and_growing_on_give_the_bytes_of_one_machine(cluster, bench, data):
    options = {"task": "regression", "max_depth": 3, "feature": ["real", "word"]}
    tree, client = bench.train(TABLE, **OPTIONS | options), cluster.scale(2).client
    expected, top = bench.saved(tree).read_bytes(), bigtree.Tree(tree.model.cut_at(1))
    assert train_on(cluster, bench, data, start_from=top, **options) == expected
    assert bench.saved(tree.refit(data, client=client)).read_bytes() == expected


@pytest.mark.parametrize("change", ["kill_worker", "add_worker"])
def test_a_worker_may_die_or_join_in_mid_level(cluster, bench, data, expected, change):
    progress = DuringPhase("level 2", getattr(cluster.scale(2 if change == "kill_worker" else 1), change))
    assert train_on(cluster, bench, data, progress=progress) == expected
    progress.thread.join()


@pytest.mark.parametrize(
    ("regression", "options"),
    [
        (True, {"algorithm": "cart", "prune": None, "prune_folds": 2, "group": "wide", "max_depth": 3}),
        (True, {"criterion": "absolute_error", "splitter": "random", "test_fraction": 0.2, "max_depth": 3}),
        (False, {"algorithm": "c45", "prune": None, "max_depth": 4}),
    ],
)
def test_other_kinds_of_tree_have_the_same_bytes_too(cluster, bench, regression, options):
    table = with_outcomes(TABLE, 1, regression, 1, "real")
    options = {"weight": "w", "task": "regression" if regression else None, **options}
    expected = bench.saved(bench.train(table, **OPTIONS | options)).read_bytes()
    assert train_on(cluster.scale(2), bench, bench.write(table, row_group_size=1000), **options) == expected


def test_losing_the_scheduler_is_worth_a_new_run(bench, data):
    with DaskCluster(bench.folder) as doomed, pytest.raises(TransientError, match="connection to the cluster was lost"):
        options = {"client": None, "scheduler": doomed.scale(1).address}
        train_on(doomed, bench, data, progress=DuringPhase("level 2", doomed.scheduler.kill), **options)


def test_the_command_says_only_one_sentence_when_the_scheduler_dies(bench, data):
    with DaskCluster(bench.folder) as doomed:  # It has no worker, so the command is waiting for one.
        command = start_training(bench, data, doomed.address)
        wait_for(lambda: doomed.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.clients)) > 2)
        doomed.scheduler.kill()
        stderr = command.communicate()[1]
    assert (command.returncode, stderr) == (
        75,
        "Error: The connection to the cluster was lost; run again once it is back.\n",
    )


def start_training(bench, data, address, **environment):
    """Start `bigtree train` for the scheduler at this address, and return its process."""
    options = f"--target y -o {bench.folder}/tree.json --work-dir {bench.folder}/work --scheduler {address} --quiet"
    command = [sys.executable, "-m", "bigtree", "train", data, *options.split()]
    return subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("scheme", "certificate", "message"),
    [
        ("tls", None, "needs certificates; set ca-file"),
        ("tls", "absent.pem", "certificates for tls://.* do not work"),
        ("tls", "data/0.parquet", "certificates for tls://.* do not work"),
        ("tpc", None, "is not an address"),
    ],
)
def test_a_scheduler_that_cannot_be_used_is_one_sentence(cluster, bench, data, scheme, certificate, message):
    names = [f"DASK_DISTRIBUTED__COMM__TLS__{name}" for name in ("CA_FILE", "CLIENT__CERT") if certificate]
    environment = {name: str(bench.folder / certificate) for name in names}
    command = start_training(bench, data, cluster.address.replace("tcp", scheme), **environment)
    assert re.fullmatch(f"Error: .*{message}.*\n", command.communicate(timeout=35)[1])
    assert command.returncode == 2


def test_more_workers_than_rows(cluster, bench):
    tree = bench.train({"x": [1], "y": [0]}, client=cluster.scale(2).client, work_dir=bench.folder / "work")
    assert tree.node_count == 1


def test_a_worker_with_another_version_or_too_little_memory_is_refused(cluster, bench, data):
    other = Path(shutil.copytree(Path(bigtree.__file__).parent, bench.folder / "other/bigtree"))
    (other / "__init__.py").write_text((other / "__init__.py").read_text().replace(bigtree.__version__, "0.0.1"))
    for worker, message in (
        ({"PYTHONPATH": str(other.parent)}, r"has bigtree 0\.0\.1"),
        ({"memory": "400MiB"}, "limit"),
    ):
        cluster.scale(2).add_worker(**worker)
        with pytest.raises(BigtreeError, match=message):
            train_on(cluster, bench, data)


@pytest.mark.parametrize("quick_pilot", [None], ids=["whole pilot"])  # as the commands have it
def test_the_commands_on_a_cluster_with_everything_in_s3(cluster, s3_port, bench, data, expected):
    s3 = fsspec.filesystem("s3", **s3_options(s3_port))
    s3.put(str(data), "lake/commands/data", recursive=True)
    environment = os.environ | {"FSSPEC_S3": json.dumps(s3_options(s3_port))}

    def run(arguments):
        arguments = f"{arguments} --scheduler {cluster.scale(2).address}".replace("~", "s3://lake/commands")
        return subprocess.check_output([sys.executable, "-m", "bigtree", *arguments.split()], env=environment)

    run("train ~/data --target y --max-depth 9 -o ~/tree.json --work-dir ~/work --report ~/run.json")
    report = json.loads(s3.cat("lake/commands/run.json"))
    assert s3.cat("lake/commands/tree.json") == expected
    assert report["model_sha256"] == hashlib.sha256(expected).hexdigest()
    assert report["files"] == [f"s3://lake/commands/data/{number}.parquet" for number in range(4)]
    assert len(report["peak_memory_by_worker"]) == 2

    tree = bench.train(TABLE, **OPTIONS)
    assert json.loads(run("evaluate ~/tree.json ~/data/*.parquet --json")) == tree.evaluate(TABLE)
    run("predict ~/tree.json ~/data --leaf -o ~/out.parquet")
    assert pq.read_table("lake/commands/out.parquet", filesystem=s3)["leaf"].to_pylist() == tree.apply(TABLE).tolist()


def test_passing_s3_errors_are_retried_and_lasting_ones_are_worth_a_new_run(s3_port, bench, data, expected):
    fsspec.filesystem("s3", **s3_options(s3_port)).put(str(data), "lake/flaky/data", recursive=True)
    requests = count()
    with unreliable_proxy(s3_port, lambda: next(requests) % 15 == 7) as port:
        options = {"work_dir": "s3://lake/flaky/work", "storage_options": s3_options(port), **OPTIONS}
        assert bench.saved(bench.train("s3://lake/flaky/data", **options)).read_bytes() == expected
    assert next(requests) > 30

    with unreliable_proxy(s3_port, lambda: True) as port, pytest.raises(TransientError, match="s3://lake/flaky/data"):
        once = {"config_kwargs": {"retries": {"max_attempts": 0}}}
        bench.train("s3://lake/flaky/data", storage_options=s3_options(port) | once)
    with pytest.raises(BigtreeError, match=r"Cannot use unknown://lake/data \("):
        bench.train("unknown://user:se/cr@t@lake/data?signature=secret")
    with pytest.raises(BigtreeError, match="No file or folder matches s3://lake/nothing"):
        bench.train("s3://lake/nothing", storage_options=s3_options(s3_port))
