"""Saving and loading the model file: strict JSON with one node to a line, which `model.schema.json` describes.

`columns.py` writes and reads its columns, and `node_writer.py` and `node_reader.py` its nodes. Both directions stream,
so the text is never all in memory, unless another program has changed its layout. `text.py` divides it for reading.
"""

import gzip
import hashlib
import io
import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any

import msgspec

from bigtree.errors import BigtreeError, cause
from bigtree.params import MOST_SMOOTHING
from bigtree.storage.compression import zstd
from bigtree.storage.location import Location
from bigtree.storage.output import replacing
from bigtree.tree.boosting import LOSSES, Boosting, score_count
from bigtree.tree.criteria import CRITERIA
from bigtree.tree.experiment import Experiment
from bigtree.tree.file import text
from bigtree.tree.file.columns import (
    Json,
    csv_json,
    expect,
    feature_json,
    read_csv,
    read_feature,
    read_target,
    target_json,
    to_json,
)
from bigtree.tree.file.node_reader import Batch, SharedValues, check_binary, read_batch, read_tree
from bigtree.tree.file.node_writer import node_lines
from bigtree.tree.footprint import Footprint
from bigtree.tree.model import SCORE, Model, Schema
from bigtree.tree.quantiles import Quantiles
from bigtree.tree.target import Target

VERSION = 3  # Each format is the next without the fields that the next added.
_EARLIER = 2  # Models that have none of those fields are saved in this one, so that earlier releases can open them.
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_BAD_COMPRESSION = (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError)
_DAMAGE = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, msgspec.DecodeError, *_BAD_COMPRESSION)
_BYTES_AHEAD = 1 << 21  # that another thread compresses or decompresses meanwhile


def save(model: Model, path: Location) -> None:
    """Write the model, compressed if the name ends in `.gz` or `.zst`."""
    with replacing(path) as file, _compressing(file, path.name.lower()) as stream, ThreadPoolExecutor(1) as writer:
        written = writer.submit(stream.write, b"")
        for block in _joined(_chunks(model)):  # One block is compressed while the next is made.
            written.result()
            written = writer.submit(stream.write, block)
        written.result()


def dumps(model: Model, ending: str = ".json") -> bytes:
    """Return what `save` writes to a file whose name has this ending."""
    with _compressing(file := io.BytesIO(), ending) as stream:
        stream.writelines(_chunks(model))
    return file.getvalue()


def sha256(model: Model) -> str:
    """Return the hash of the text that `save` writes, before any compression."""
    digest = hashlib.sha256()
    for chunk in _chunks(model):
        digest.update(chunk)
    return digest.hexdigest()


def load(path: Location) -> Model:
    """Read a model file."""
    return load_counted(path, Footprint())[0]


def load_counted(path: Location, footprint: Footprint) -> tuple[Model, int]:
    """Read a model file, unless it outgrows the limit of a new `footprint`. Return the bytes that it needs too."""
    with path.explained("read the model", "check the path"):
        return _read(path.open_stream, str(path), footprint)


def loads(content: bytes, path: str) -> Model:
    """Return the model in a file's bytes. `path` names the file in messages."""
    return _read(partial(io.BytesIO, content), path, Footprint())[0]


def _compressing(file: IO[bytes], name: str) -> Any:
    """Return a context for writing to the file. It adds neither a name nor a time, so the bytes repeat."""
    if name.endswith(".gz"):
        return gzip.GzipFile("", "wb", 6, file, mtime=0)
    if name.endswith(".zst"):
        return zstd.open(file, "wb", options={zstd.CompressionParameter.checksum_flag: 1})
    return nullcontext(file)


def _chunks(model: Model) -> Iterator[bytes]:
    """Yield the text of the file in chunks."""
    yield from map(str.encode, _header_chunks(model))
    if not model.is_ensemble:
        yield b'"nodes": '
        yield from node_lines(model, model.nodes)
    else:
        for number, tree in enumerate(model.each_tree()):
            yield b'},\n{"nodes": ' if number else b'"trees": [\n{"nodes": '
            yield from node_lines(tree, tree.nodes)
        yield b"}\n]"
    yield b"}\n"


def _joined(chunks: Iterator[bytes]) -> Iterator[bytearray]:
    """Yield the same text in blocks that are worth handing to a thread."""
    block = bytearray()
    for chunk in chunks:
        block += chunk
        if len(block) >= _BYTES_AHEAD:
            yield block
            block = bytearray()
    yield block


def _header_chunks(model: Model) -> Iterator[str]:
    """Yield the text that comes before the nodes."""
    version = VERSION if model.boosting or model.trees[0].stats.figures else _EARLIER
    yield f'{{"format": "bigtree", "version": {version}, "task": "{model.task}",\n'
    yield f'"targets": {to_json(list(map(target_json, model.labels[: len(model.targets)])))},\n'
    yield '"features": ['
    for number, feature in enumerate(model.features):
        yield (",\n" if number else "\n") + to_json(feature_json(feature))
    yield "\n],\n"
    if csv := csv_json(model.schema.csv):
        yield f'"csv": {to_json(csv)},\n'
    binary = [feature.name for feature in model.features if feature.is_binary]
    settings = model.settings | {"binary": binary} if binary else model.settings
    yield f'"settings": {to_json(dict(sorted(settings.items())))},\n'
    for name, part in ("boosting", model.boosting), ("quantiles", model.quantiles):
        if part:
            yield f'"{name}": {to_json(part._asdict())},\n'
    if experiment := model.experiment:
        record = {
            "treatment": target_json(experiment.treatment),
            "positive": experiment.positive,
            "rows": experiment.rows,
        }
        yield f'"experiment": {to_json(record)},\n'


def _read(open_file: Callable[[], IO[bytes]], path: str, footprint: Footprint) -> tuple[Model, int]:
    """Read a file by lines or, if its layout turns out to be another, again and whole."""
    unused = replace(footprint)
    try:
        with suppress(text.OtherLayout, msgspec.DecodeError), _decompressed(open_file, path) as file:
            return _read_model(text.by_lines(file, footprint), path, footprint), footprint.size
        with _decompressed(open_file, path) as file:
            content = _read_all(file, path, footprint := unused)
        return _read_model(text.whole(content, footprint), path, footprint), footprint.size
    except _DAMAGE as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else cause(error)
        raise BigtreeError(f"The model {path} is damaged ({detail}); restore it or train it again.") from error


@contextmanager
def _decompressed(open_file: Callable[[], IO[bytes]], path: str) -> Iterator[io.BufferedReader]:
    """Open a file, and yield its text. Its first bytes, and not its name, tell whether it is compressed."""
    with open_file() as file:
        if (magic := file.read(4)) == b"PAR1":
            raise BigtreeError(f"{path} is a Parquet file, not a model; name the model's JSON file first.")
        file.seek(0)
        opener: Any = gzip.open if magic.startswith(_GZIP) else zstd.open if magic == _ZSTD else nullcontext
        with opener(file) as stream, ThreadPoolExecutor(1) as thread:
            yield io.BufferedReader(_ReadAhead(stream, thread), text.BATCH_BYTES)


class _ReadAhead(io.RawIOBase):
    """A stream whose next bytes a thread reads and decompresses while the last ones are parsed."""

    def __init__(self, stream: IO[bytes], thread: Executor) -> None:
        self._read_next = lambda: thread.submit(stream.read, _BYTES_AHEAD)
        self._ready, self._next = io.BytesIO(), self._read_next()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._ready.readinto(buffer):
            return size
        self._ready, self._next = io.BytesIO(self._next.result()), self._read_next()
        return self._ready.readinto(buffer)


def _read_all(file: io.BufferedReader, path: str, footprint: Footprint) -> bytearray:
    """Return all of a file's text, if the footprint's limit can hold it."""
    content = bytearray()
    for block in text.in_utf8(file):
        footprint.hold_text(len(block))
        if not footprint.fits:
            raise BigtreeError(
                f"The memory budget is too small for the model {path}, which must be read whole since bigtree did "
                "not write it as it is; give more --memory, or save it again with bigtree.load(...).save(...)."
            )
        content += block
    return content


def _read_model(contents: text.Text, path: str, footprint: Footprint) -> Model:
    """Return the model in a file's contents. Once it outgrows the footprint's limit, the rest is only counted."""
    if footprint.fits:
        model = _read_header(contents.header, path)
        schema = replace(model.schema, targets=[SCORE]) if model.boosting else model.schema
    trees, shared = footprint.new_trees() if contents.is_ensemble else [], SharedValues()
    for texts in contents.trees:
        if contents.is_ensemble:
            footprint.start_tree()
        batches = _read_batches(texts, footprint, shared)
        if footprint.fits:
            trees.append(
                nodes := read_tree(batches, schema, len(model.quantile_levels) * bool(model.quantiles), shared)
            )
            if contents.is_ensemble:
                check_binary(nodes)
    footprint.require()
    expect(trees, "it has no trees")
    rounds, others = divmod(len(trees), len(model.boosting.base_scores) if model.boosting else 1)
    expect(not others and (contents.is_ensemble or not model.boosting), "it lacks a tree for each score of a round")
    return replace(model, settings=model.settings | ({"trees": rounds} if contents.is_ensemble else {}), trees=trees)


def _read_batches(texts: Iterable[bytes], footprint: Footprint, shared: SharedValues) -> list[Batch]:
    """Count the batches of a tree's nodes, and return those that fit."""
    batches, count = [], 0
    for nodes_text in texts:
        if len(nodes_text) > footprint.longest_text:
            footprint.require(len(nodes_text))
        batch = read_batch(nodes_text, count)
        count += len(batch.nodes)
        new = sum(map(shared.share if footprint.fits else shared.count_unknown, batch.lists))
        footprint.add_nodes(batch.nodes, len(batch.lists), sum(map(len, batch.lists)), new)
        if footprint.fits:
            batches.append(batch)
    return batches


def _read_header(header: Json, path: str) -> Model:
    """Return a model without its trees, and without their number among its settings."""
    if header.get("format") != "bigtree":
        raise BigtreeError(f"{path} is not a bigtree model; name a file that 'bigtree train' wrote.")
    if header["version"] > VERSION:
        raise BigtreeError(f"{path} has model format {header['version']}, which is newer; upgrade bigtree.")
    task, settings = header["task"], dict(header["settings"])
    expect(header["version"] in (1, 2, 3) and task in ("classification", "regression", "uplift"), "its kind is unknown")
    experiment = _read_experiment(header["experiment"], *header["targets"]) if task == "uplift" else None
    labels = (
        [experiment.target] if experiment else [read_target(each, task == "regression") for each in header["targets"]]
    )
    schema = Schema.of(labels, [], read_csv(header.get("csv", {})), experiment)
    targets, regression = schema.targets, task != "classification"
    boosting = _read_boosting(header["boosting"], targets) if "boosting" in header else None
    criterion = LOSSES[boosting.loss].criterion if boosting else settings["criterion"]
    expect(criterion in CRITERIA, "its criterion is unknown")
    expect(CRITERIA[criterion].is_regression == regression, "its criterion is for another task")
    expect((criterion == "uplift") == bool(experiment), "its criterion is for another task")
    binary = settings.pop("binary", [])
    expect(isinstance(binary, list), "its binary columns are no list")
    features = [replace(each, is_binary=each.name in binary) for each in map(read_feature, header["features"])]
    expect(len({feature.name for feature in features}) == len(features), "two features have one name")
    computed = {feature.name for feature in features if feature.date_part}
    expect(computed.isdisjoint(feature.origin.name for feature in features), "a date part is not of a column")
    for names in filter(None, map(settings.get, ["increasing", "decreasing"])):
        expect(
            isinstance(names, list) and len(targets) == 1 and targets[0].width <= 2, "its constraints are impossible"
        )
    smoothing = settings.get("smoothing", 0)
    expect(0 <= smoothing <= MOST_SMOOTHING and not (smoothing and regression), "its smoothing is impossible")
    settings.pop("trees", None)
    quantiles = _read_quantiles(header["quantiles"], settings["quantile"]) if "quantiles" in header else None
    if "quantile" in settings:
        expect(all(0 < level < 1 for level in settings["quantile"]), "its quantiles are impossible")
        expect(task == "regression" and len(targets) == 1 and (quantiles or boosting), "its quantiles are impossible")
    return Model(replace(schema, features=features), settings, [], boosting=boosting, quantiles=quantiles)


def _read_experiment(record: Json, target_record: Json) -> Experiment:
    positive, treatment = record["positive"], read_target(record["treatment"], regression=False)
    target = read_target(target_record, regression=positive is None)
    expect(treatment.width == 2 and (positive is None or positive in range(target.width)), "its experiment is wrong")
    return Experiment(target, treatment, positive, int(record["rows"]))


def _read_quantiles(record: Json, levels: list[float]) -> Quantiles:
    quantiles = Quantiles(list(map(float, record["corrections"])), float(record["lowest"]), float(record["highest"]))
    expect(
        len(quantiles.corrections) == len(levels) and quantiles.lowest <= quantiles.highest, "its quantiles are wrong"
    )
    return quantiles


def _read_boosting(record: Json, targets: list[Target]) -> Boosting:
    boosting = Boosting(record["loss"], *(list(map(float, record[name])) for name in Boosting._fields[1:]))
    expect(boosting.loss in LOSSES, "its loss is unknown")
    expect(len(targets) == 1 and len(boosting.base_scores) == score_count(targets[0]), "its scores are wrong")
    expect(all(map(math.isfinite, boosting.base_scores)), "a number is too large")
    return boosting
