"""Writing a file so that it appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ledgerd.errors import BadInput


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives an empty file that only its owner can read, which takes the path's place if all goes well."""
    try:
        with tempfile.TemporaryDirectory(dir=path.absolute().parent, prefix=".writing-") as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(path)
    except OSError as error:
        raise BadInput(f"cannot write this file: {error.strerror}.", file=str(path)) from None
