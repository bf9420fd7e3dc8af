"""Writing a file so that a failure or an interruption leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dx12lab._errors import InputError
from dx12lab.io.paths import as_path, exists, is_file, names_a_folder


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` when the block ends."""
    target = Path(os.path.realpath(as_path(path)))
    if names_a_folder(path) or (exists(target) and not is_file(target)):
        raise InputError("This is not a file", source=os.fspath(path), remedy="Give a file name.")
    # Renaming would get round the protection, which version control relies on.
    if exists(target) and not target.stat().st_mode & 0o222:
        raise InputError(
            "The file is read-only",
            source=os.fspath(path),
            remedy="Make it writable or check it out, or choose another name.",
        )
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        draft.touch(exist_ok=False)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InputError(
            f"It cannot be written ({error.strerror or error})",
            source=os.fspath(path),
            remedy="Check that the folder exists, is writable and has room, and that no other "
            "program has the file open. An older file of this name is unchanged.",
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
