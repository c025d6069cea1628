"""Outputs that appear whole or not at all."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from bigtree.errors import BigtreeError, cause


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before the long work, a path that `replacing` could not write or that is one of the inputs."""
    with _draft(path) as draft:
        if path.exists() and any(path.samefile(source) for source in inputs):
            raise BigtreeError(f"The output {path} is also an input; choose another path.")
        draft.touch()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has ended well."""
    with _draft(path) as draft:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path.resolve())


@contextmanager
def _draft(path: Path) -> Iterator[Path]:
    draft = path.resolve().parent / f".bigtree-{uuid.uuid4().hex}.tmp"
    try:
        if path.exists() and not path.is_file():
            raise BigtreeError(f"Cannot write {path}: it is a folder or a device; name a file instead.")
        if path.exists() and not os.access(path, os.W_OK):
            raise BigtreeError(f"Cannot write {path}: it is read-only; choose another path.")
        yield draft
    except OSError as error:
        raise BigtreeError(f"Cannot write {path} ({cause(error)}); choose another path.") from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()
