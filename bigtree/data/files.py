"""From files, folders and globs to a fixed list of files."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from bigtree.errors import BigtreeError, cause

_SIDECAR_SUFFIXES = {".crc", ".json", ".log", ".md", ".txt"}


def find_files(locations: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Each location's files in sorted order. A file that is named twice is read once."""
    files: dict[Path, Path] = {}
    for location in (os.fspath(each) for each in locations):
        try:
            found = [file for path in _expand(location) for file in _data_files(path)]
        except OSError as error:
            raise BigtreeError(f"Cannot read {error.filename} ({cause(error)}); check the path.") from error
        if not found:
            raise BigtreeError(f"There is no Parquet data in {location}; check the path.")
        for file in found:
            files.setdefault(file.resolve(), file)
    for folder in {file.parent for file in files}:
        _refuse_table_format(folder)
    if not files:
        raise BigtreeError("No data was given; name a Parquet file, a folder or a glob.")
    return list(files.values())


def _expand(location: str) -> list[Path]:
    if "://" in location or not location:
        raise BigtreeError(f"Cannot read {location!r}: name a local file, folder or glob.")
    path = Path(location).expanduser()
    if path.exists():
        return [path]
    if matches := glob.glob(str(path), recursive=True):  # noqa: PTH207 (Path.glob takes no absolute pattern)
        hidden = sum(map(_is_hidden, path.parts))  # those that the pattern itself asks for
        return sorted(
            match for match in map(Path, matches) if sum(map(_is_hidden, match.parts)) <= hidden and _is_data(match)
        )
    raise BigtreeError(f"No file or folder matches {location}; check the path.")


def _data_files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for entry in sorted(path.iterdir()):
            if not _is_hidden(entry.name) and _is_data(entry):
                yield from _data_files(entry)
    elif path.stat().st_size:
        yield path


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", ".")) and "=" not in name


def _is_data(path: Path) -> bool:
    return path.suffix not in _SIDECAR_SUFFIXES or path.is_dir()


def _refuse_table_format(folder: Path) -> None:
    """Such a table keeps deleted rows in its files, and only its log knows which."""
    while "=" in folder.name:
        folder = folder.parent
    for name, marker in (("a Delta", "_delta_log"), ("an Iceberg", "metadata/*.metadata.json")):
        if any(folder.glob(marker)) or (folder.name == "data" and any(folder.parent.glob(marker))):
            raise BigtreeError(f"{folder} is {name} table, whose files may hold deleted rows; export it to Parquet.")
