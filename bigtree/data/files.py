"""From files, folders, globs and URLs to a fixed list of files."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from fsspec.core import has_magic

from bigtree.errors import BigtreeError
from bigtree.storage.location import Location

_SIDECAR_SUFFIXES = (".crc", ".json", ".log", ".md", ".txt")

Info = dict[str, Any]


def find_files(locations: Iterable[Location], loose: bool = True) -> list[Location]:
    """Each location's files in sorted order. A file that is named twice is read once.

    If they are to be read as `loose` files, none may belong to a table that has a log.
    """
    files: dict[str, Location] = {}
    checked: set[Location] = set()
    for location in locations:
        with location.explained("read", "check the path"):
            found = [file for each, info in _expand(location) for file in _data_files(each, info)]
            _refuse_table_formats({file.parent for file in found if loose}, checked)
        if not found:
            raise BigtreeError(f"There is no data in {location}; check the path.")
        for file in found:
            files.setdefault(file.identity, file)
    if not files:
        raise BigtreeError("No data was given; name a file, a folder or a glob.")
    return list(files.values())


def _expand(location: Location) -> list[tuple[Location, Info]]:
    try:
        return [(location, location.fs.info(location.path))]
    except FileNotFoundError:
        matches = location.fs.glob(location.path, detail=True) if has_magic(location.path) else {}
    if not matches:
        raise BigtreeError(f"No file or folder matches {location}; check the path.")
    hidden = _hidden_parts(location.path)  # those that the pattern itself asks for
    wanted = (path for path, info in matches.items() if _hidden_parts(path) <= hidden and _is_data(info))
    return [(location.sibling(path), matches[path]) for path in sorted(wanted, key=lambda path: path.split("/"))]


def _data_files(location: Location, info: Info) -> Iterator[Location]:
    if info.get("islink"):
        info = location.fs.info(location.identity)
    if info["type"] == "directory":
        entries = {entry["name"].rstrip("/"): entry for entry in location.fs.ls(location.path, detail=True)}
        for path in sorted(entries.keys() - {location.path.rstrip("/")}):
            name = path.rpartition("/")[2]
            if not _hidden_parts(name) and _is_data(entries[path]):
                yield from _data_files(location / name, entries[path])
    elif info["size"] != 0:
        yield location


def _hidden_parts(path: str) -> int:
    return sum(name.startswith(".") or (name.startswith("_") and "=" not in name) for name in path.split("/"))


def _is_data(info: Info) -> bool:
    return info["type"] == "directory" or not info["name"].endswith(_SIDECAR_SUFFIXES)


def _refuse_table_formats(folders: set[Location], checked: set[Location]) -> None:
    """Such a table keeps deleted rows in its files, and only its log knows which. `checked` gains the folders seen."""
    for folder in folders:
        while folder not in checked and folder.path.strip("/"):
            checked.add(folder)
            if "=" not in folder.name and (kind := _table_format(folder)):
                advice = "name that folder itself" if is_delta(folder) else "export it to Parquet"
                raise BigtreeError(f"{folder} is {kind} table, whose files may hold deleted rows; {advice}.")
            folder = folder.parent


def is_delta(folder: Location) -> bool:
    with suppress(PermissionError):  # above what the user may list
        return bool((folder / "_delta_log").names())
    return False


def _table_format(folder: Location) -> str | None:
    if is_delta(folder):
        return "a Delta"
    with suppress(PermissionError):
        if any(name.endswith(".metadata.json") for name in (folder / "metadata").names()):
            return "an Iceberg"
    return None
