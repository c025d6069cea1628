"""Outputs that appear whole or not at all."""

import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from bigtree.errors import BigtreeError
from bigtree.storage.location import Location, temporary_folder_on_disk

_ADVICE = "choose another path"


def check_output(output: Location, inputs: Iterable[Location] = ()) -> None:
    """Refuse, before the long work, a path that `replacing` could not write or that is one of the inputs."""
    if output.identity in (each.identity for each in inputs):
        raise BigtreeError(f"The output {output} is also an input; {_ADVICE}.")
    with output.explained("write", _ADVICE):
        if output.is_local:
            with _draft(output) as draft:
                draft.touch()
        else:
            probe = output.parent / _draft_name()
            probe.fs.pipe_file(probe.path, b"")
            probe.fs.rm_file(probe.path)


@contextmanager
def replacing(output: Location, durable: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `output` only once the block has ended well.

    Unless it is `durable`, a power cut may damage it.
    """
    with output.explained("write", _ADVICE):
        if output.is_local:
            path = Path(output.identity)
            with _draft(output) as draft:
                with draft.open("xb") as file:
                    if path.exists():
                        draft.chmod(path.stat().st_mode)
                    yield file
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                draft.replace(path)
        else:
            with tempfile.TemporaryFile(dir=temporary_folder_on_disk()) as local:
                yield local
                local.seek(0)
                output.upload(local)


@contextmanager
def _draft(output: Location) -> Iterator[Path]:
    path = Path(output.identity)
    if output.shown.endswith("/") or (path.exists() and not path.is_file()):
        raise BigtreeError(f"Cannot write {output}: it is a folder or a device; name a file instead.")
    if path.exists() and not os.access(path, os.W_OK):
        raise BigtreeError(f"Cannot write {output}: it is read-only; {_ADVICE}.")
    draft = path.parent / _draft_name()
    try:
        yield draft
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _draft_name() -> str:
    return f".bigtree-{uuid.uuid4().hex}.tmp"
