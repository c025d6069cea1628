"""Which bigtree this is. Workers and work folders must match the driver exactly, also between two releases."""

import hashlib
from pathlib import Path

from bigtree import __version__

SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
BUILD = f"{__version__}+{hashlib.sha256(b''.join(SOURCES)).hexdigest()[:12]}"
