"""Some row groups of one Parquet file, as batches that stay small however long the values or many the columns."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq

from bigtree.packing import packed
from bigtree.runtime.stopping import raise_if_stopped
from bigtree.storage.location import temporary_folder_on_disk

BATCH_ROWS = 1 << 16
_BATCH_BYTES = 4 << 20
_COLUMN_BYTES = 2 << 20  # that a reader holds for a long column: a page, and the dictionary
_READER_BYTES = 64 << 20


class ColumnStream:
    def __init__(self, parquet: pq.ParquetFile, row_groups: list[int]) -> None:
        self._parquet, self._row_groups = parquet, row_groups
        self.names = set(parquet.schema_arrow.names)
        self._row_bytes, self._held_bytes = dict.fromkeys(self.names, 8.0), dict.fromkeys(self.names, 0)
        for group in map(parquet.metadata.row_group, row_groups):
            for chunk in map(group.column, range(group.num_columns)):
                path, size = chunk.path_in_schema, chunk.total_uncompressed_size
                if (name := path if path in self.names else path.split(".")[0]) in self.names:
                    self._row_bytes[name] = max(self._row_bytes[name], size / group.num_rows)
                    self._held_bytes[name] = max(self._held_bytes[name], min(2 * size, _COLUMN_BYTES))

    def batches(self, names: list[str], at_most: int) -> Iterator[pa.RecordBatch]:
        """Those of the columns that the file has, in batches of at most so many rows."""
        rows = min(BATCH_ROWS, at_most, int(_BATCH_BYTES / (sum(self._row_bytes.get(n, 8) for n in names) or 1)) + 1)
        present = [name for name in names if name in self.names]
        # Where the columns must be read in sets, these are small, since the batches then need room too.
        held = [self._held_bytes[name] for name in present]
        sets = [present] if sum(held) <= _READER_BYTES else packed(present, held, _READER_BYTES // 4)
        readers = (self._parquet.iter_batches(rows, self._row_groups, each, use_threads=False) for each in sets)
        return next(readers) if len(sets) == 1 else _side_by_side(readers)


def _side_by_side(readers: Iterator[Iterator[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
    """Each reader is run to its end on its own, into a temporary file that costs little memory to read back."""
    with ExitStack() as stack:
        streams, folder = [], temporary_folder_on_disk()
        for reader in readers:
            file, first = stack.enter_context(tempfile.TemporaryFile(dir=folder)), next(reader)
            with pa.ipc.new_stream(file, first.schema) as writer:
                writer.write_batch(first)
                for batch in reader:
                    raise_if_stopped()
                    writer.write_batch(batch)
            file.seek(0)
            streams.append(iter(pa.ipc.open_stream(file)))
        waiting = list(map(next, streams))
        while rows := min(map(len, waiting)):  # Readers may end their batches at different rows.
            names = [name for batch in waiting for name in batch.schema.names]
            yield pa.record_batch([column for batch in waiting for column in batch[:rows].columns], names=names)
            pairs = zip(waiting, streams, strict=True)
            waiting = [batch[rows:] if len(batch) > rows else next(stream, batch[:0]) for batch, stream in pairs]
