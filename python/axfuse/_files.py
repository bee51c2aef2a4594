"""Output files that appear whole or not at all."""

import contextlib
import errno
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike, inputs: Iterable[Path] = ()) -> Iterator[IO[bytes]]:
    """Opens a file that takes the place of `path` once the block ends without an error."""
    target = Path(path).resolve()
    if target.exists():
        if any(source.exists() and target.samefile(source) for source in inputs):
            raise FileExistsError(errno.EEXIST, "this is an input; choose another output", os.fspath(path))
        if not target.is_file():
            raise FileExistsError(errno.EEXIST, "this is not a regular file; choose another output", os.fspath(path))
    partial = target.with_name(f".axfuse-{os.urandom(8).hex()}")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        partial.unlink(missing_ok=True)
