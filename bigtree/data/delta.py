"""Delta tables: the log says which files hold the present rows."""

import tempfile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from bigtree.data.source import File
from bigtree.data.types import canonical
from bigtree.errors import BigtreeError, cause
from bigtree.storage.location import Location, temporary_folder_on_disk

_HARMLESS = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "typeWidening", "variantType", "columnMapping"}


def delta_files(folder: Location) -> list[File]:
    try:
        from deltalake import DeltaTable
    except ModuleNotFoundError as error:
        raise BigtreeError(f"{folder} is a Delta table; install bigtree's deltalake extra to read it.") from error

    with tempfile.TemporaryDirectory(prefix="bigtree-", dir=temporary_folder_on_disk()) as local:
        with folder.explained("read", "check the path"):  # A local log needs no second set of credentials.
            log = (folder / "_delta_log").path
            Path(local, "_delta_log").symlink_to(log) if folder.is_local else folder.fs.get(log, local, recursive=True)
        try:
            table = DeltaTable(local)
            actions, metadata = pa.table(table.get_add_actions(flatten=True)), table.metadata()
        except Exception as error:  # Its errors have no common base.
            raise BigtreeError(f"The log of the Delta table {folder} cannot be read ({cause(error)}).") from error
        features = set(table.protocol().reader_features or ()) - _HARMLESS
    if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
        features.add("columnMapping")
    if features:
        raise BigtreeError(
            f"The Delta table {folder} uses {min(features)}, which is not supported; export it to Parquet."
        )

    files, keys = [], {name: actions[f"partition.{name}"] for name in metadata.partition_columns if len(actions)}
    for number, path in sorted(enumerate(actions["path"].to_pylist()), key=lambda pair: pair[1]):
        if "://" in path:
            raise BigtreeError(f"The Delta table {folder} names files outside itself; export it to Parquet.")
        own = tuple((name, values[number].cast(canonical(values.type))) for name, values in keys.items())
        files.append(File.at(folder / unquote(path))._replace(keys=own))
    return files
