"""Dividing the text of a model file into its header and batches of its nodes.

`by_lines` streams the layout that bigtree writes, which has a node to a line. `whole` takes any JSON, and holds all of
it in memory.
"""

import codecs
import json
from collections.abc import Iterable, Iterator
from io import BufferedReader
from itertools import chain
from typing import Any, NamedTuple, NoReturn

import msgspec

from bigtree.tree.file.columns import Json, expect
from bigtree.tree.footprint import Footprint

BATCH_BYTES = 1 << 18  # so that a batch and its nodes stay in the processor's cache

_SHORT_LINE = 100  # bytes, which the first line and those around the nodes stay below
_HEADER_KEYS = {"format", "version", "task", "targets", "features", "settings"}
_NODES, _TREES, _TREE = b'"nodes": [\n', b'"trees": [\n', b'{"nodes": [\n'
_END, _END_OF_TREE = b"]}\n", b"]},\n"


class OtherLayout(Exception):
    """The text is not in the layout that bigtree writes. It has been edited, or is damaged."""


class Text(NamedTuple):
    """The contents of a model file.

    Attributes:
        header: All but the nodes. It is empty if it would not fit in memory.
        trees: For each tree, its nodes in batches, each a JSON array. They must be read in order, and to their end.
    """

    header: Json
    is_ensemble: bool
    trees: Iterable[Iterable[bytes]]


def by_lines(file: BufferedReader, footprint: Footprint) -> Text:
    """Read a file up to its nodes. In another layout, this or the reading of `trees` raises `OtherLayout`."""
    header = bytearray(file.readline(_SHORT_LINE))
    _require(header.startswith(b'{"format": "bigtree"') and header.endswith(b",\n"))
    while (line := file.readline(BATCH_BYTES)) not in (_NODES, _TREES):
        _require(line)
        footprint.add_text(len(line))
        header += line if footprint.fits else b""
    trees = _ensemble_lines(file, footprint) if line == _TREES else _tree_lines(file, footprint)
    if not footprint.fits:
        return Text({}, line == _TREES, trees)
    try:
        fields = _parse(header + line + _END)
    except ValueError as error:
        raise OtherLayout from error
    _require(fields.keys() >= _HEADER_KEYS)
    return Text(fields, line == _TREES, trees)


def whole(text: bytearray, footprint: Footprint) -> Text:
    """Return the contents of any JSON text in UTF-8, or raise ValueError for bad syntax."""
    try:
        members = _members(text)
    except msgspec.DecodeError as error:
        if len(text) <= footprint.longest_text:  # Python's parser names the line and the column, but copies the text.
            _parse(text, object_pairs_hook=lambda _: None)
        raise ValueError(str(error)) from error
    header = {key: value for key, value in members.items() if key not in ("nodes", "trees")}
    footprint.require(sum(map(len, header.values())))
    return Text({key: _parse(bytes(value)) for key, value in header.items()}, "trees" in members, _trees(members))


def in_utf8(file: BufferedReader) -> Iterator[bytes]:
    """Yield a text in UTF-8. An editor may have saved it with a byte order mark, or as UTF-16."""
    start = file.read(4)
    blocks = chain([start], iter(file.read1, b""))
    return map(str.encode, codecs.iterdecode(blocks, json.detect_encoding(start)))


def _tree_lines(file: BufferedReader, footprint: Footprint) -> Iterator[Iterator[bytes]]:
    yield _node_lines(file, footprint)
    _require_end(file.read(_SHORT_LINE), _END)


def _ensemble_lines(file: BufferedReader, footprint: Footprint) -> Iterator[Iterator[bytes]]:
    end = _END_OF_TREE
    while end == _END_OF_TREE:
        _require(file.readline(_SHORT_LINE) == _TREE)
        yield _node_lines(file, footprint)
        end = file.readline(_SHORT_LINE)
    _require_end(end + file.read(_SHORT_LINE), _END + _END)


def _node_lines(file: BufferedReader, footprint: Footprint) -> Iterator[bytes]:
    """Yield the lines of one tree's nodes in batches, up to the line that starts with the closing bracket."""
    is_last = False
    while not is_last:
        buffered = file.peek()
        if (end := buffered.find(b"\n]")) < 0:
            end = len(buffered) - 1  # The last byte may end the last node's line.
        lines = file.read(end) + _rest_of_line(file, footprint)
        following = file.peek(1)[:1]
        expect(following or lines.rstrip().endswith(b"}"), "it ends too soon")
        ending = b"}\n" if (is_last := following == b"]") else b"},\n"
        _require(lines.endswith(ending))
        yield b"[%b}]" % lines[: -len(ending)]


def _rest_of_line(file: BufferedReader, footprint: Footprint) -> bytes:
    """Return the rest of a line. One that is too long to parse is only measured, to name the budget that would do."""
    length = len(line := file.readline(footprint.longest_text + 1))
    if length > footprint.longest_text:
        while line and not line.endswith(b"\n"):
            length += len(line := file.readline(BATCH_BYTES))
        footprint.require(BATCH_BYTES + length)
    return line


def _require(is_in_layout: Any) -> None:
    if not is_in_layout:
        raise OtherLayout


def _require_end(rest: bytes, expected: bytes) -> None:
    """Check the last lines of a file. An editor may have dropped the last line break, or added some."""
    _require(len(rest) < _SHORT_LINE and rest.rstrip(b"\n") == expected.rstrip(b"\n"))


def _members(text: bytearray | msgspec.Raw) -> dict[str, msgspec.Raw]:
    """Return the members of a JSON object without parsing their values. Any other value has none."""
    try:
        return msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except msgspec.ValidationError:
        return {}


def _items(text: msgspec.Raw, name: str) -> list[msgspec.Raw]:
    """Return the items of a JSON array without parsing them."""
    try:
        return msgspec.json.decode(text, type=list[msgspec.Raw])
    except msgspec.ValidationError as error:
        raise ValueError(f"its {name} are not a list") from error


def _trees(members: dict[str, msgspec.Raw]) -> Iterator[Iterator[bytes]]:
    for tree in map(_members, _items(members["trees"], "trees")) if "trees" in members else [members]:
        yield _batches(_items(tree["nodes"], "nodes"))


def _batches(nodes: list[msgspec.Raw]) -> Iterator[bytes]:
    start, size = 0, 0
    for stop, node in enumerate(nodes, 1):
        if (size := size + len(node)) >= BATCH_BYTES or stop == len(nodes):
            yield msgspec.json.encode(nodes[start:stop])
            start, size = stop, 0


def _parse(text: bytes | bytearray, **hooks: Any) -> Any:
    try:
        return json.loads(text.decode(), parse_constant=_refuse_constant, **hooks)
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg}: line {error.lineno} column {error.colno}") from error


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
