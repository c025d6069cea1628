"""Predictions for Parquet files, streamed into a Parquet file."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bigtree.data.source import Source
from bigtree.data.types import to_plain
from bigtree.errors import BigtreeError
from bigtree.output import check_output, replacing
from bigtree.progress import Progress
from bigtree.tree.literals import to_text
from bigtree.tree.model import Model
from bigtree.tree.predictor import Predictor

_PROBABILITIES_AT_ONCE = 1 << 21


def write_predictions(
    model: Model, source: Source, output: Path, keep: Sequence[str], proba: bool, leaf: bool, progress: Progress
) -> None:
    predictor, keep = Predictor(model), list(dict.fromkeys(keep))
    names = list(dict.fromkeys([*keep, *predictor.names]))
    for name in names:
        source.type_of(name)
    source = source.as_stored(keep)
    schema = _schema(model, [(name, source.types[name]) for name in keep], proba, leaf)
    check_output(output, source.files)

    at_once, done = _PROBABILITIES_AT_ONCE // (len(model.classes) if proba else 1), 0
    with progress.phase("predicting", source.rows), replacing(output) as file, pq.ParquetWriter(file, schema) as writer:
        for batch in source.batches(names):
            for part in (batch.slice(start, at_once) for start in range(0, batch.num_rows, at_once)):
                leaves = predictor.leaves(part)
                columns = [*(part[name] for name in keep), model.classes.take(model.nodes.prediction[leaves])]
                columns += list(model.nodes.probabilities(leaves).T) if proba else []
                writer.write_batch(pa.record_batch(columns + [leaves] * leaf, schema=schema))
            done += batch.num_rows
            progress.tasks_done(done, source.rows)


def _schema(model: Model, kept: list[tuple[str, pa.DataType]], proba: bool, leaf: bool) -> pa.Schema:
    fields, dtype = [*kept, ("prediction", model.target.dtype)], model.target.dtype
    if proba:
        fields += [(f"proba_{to_text(value, dtype)}", pa.float64()) for value in to_plain(model.classes)]
    if leaf:
        fields.append(("leaf", pa.int64()))
    for name, times in Counter(name for name, _ in fields).items():
        if times > 1:
            raise BigtreeError(f"The output has its own column {name!r}; take that name out of --keep.")
    return pa.schema(fields)
