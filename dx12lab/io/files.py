"""Paths as users give them, and writing so that neither a failure nor a slip loses a file."""

import codecs
import glob
import mmap
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dx12lab._errors import InputError

REPORT = "a dx12lab report"
# How each kind of file starts, and what tells ours from another program's.
_KINDS = {
    REPORT: (b"<!doctype html>", b">Made with dx12lab.<"),
    "a netCDF file of dx12lab's": (b"\x89HDF\r\n\x1a\n", b"dx12lab_kind"),
    "a copy of dx12lab_log.h": (b"// dx12lab_log.h", b"DX12LAB_LOG_H"),
    "an event log": (b'{"dx12lab_log"', b"dx12lab_log"),
    "a dx12lab baseline": (b"# dx12lab baseline", b"dx12lab_baseline"),
}


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` when the block ends.

    An older file gives way only if it is empty, or of the same kind as the new one.
    """
    if is_null_device(path):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "discarded")
        return
    target = as_path(path).absolute()
    if os.path.islink(target):  # noqa: PTH114
        target = Path(os.path.realpath(target))
    draft = target.parent / f".{target.name[:50]}.{secrets.token_hex(4)}.tmp"
    try:
        _check_writable(path)
        draft.touch(exist_ok=False)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            check_replaceable(path, _kind_of_file(draft))
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _unwritable(path: str | os.PathLike[str], error: OSError) -> InputError:
    return InputError(
        f"It cannot be written ({error.strerror or error})",
        source=os.fspath(path),
        remedy="Check that the folder exists, is writable and has room, and that no other "
        "program has the file open. An older file of this name is unchanged.",
    )


def check_before_work(path: str | os.PathLike[str], kind: str) -> None:
    """As `check_replaceable`, and that its folder takes new files, so that no long run is lost."""
    check_replaceable(path, kind)
    if not is_null_device(path):
        probe = as_path(path).resolve().with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            probe.touch(exist_ok=False)
            probe.unlink()
        except OSError as error:
            raise _unwritable(path, error) from None


def check_replaceable(path: str | os.PathLike[str], kind: str) -> None:
    """Raise InputError unless a file of this `kind_of` may take the place of what is at `path`."""
    if is_null_device(path):
        return
    _check_writable(path)
    target = as_path(path)
    if target.exists() and target.stat().st_size and not (kind and _kind_of_file(target) == kind):
        raise InputError(
            f"It is not {kind}, so it was not replaced" if kind else "It exists already",
            source=os.fspath(path),
            remedy="Choose another name, or delete it first.",
        )


def check_spared(output: str | os.PathLike[str], source: str) -> None:
    """Refuse to write over what is read: a file, a pattern's or a folder's files, or "-"."""
    target = as_path(output)
    if not target.is_file():
        return
    sources = [as_path(each) for each in matches(source)]
    # A report is never read, so one may be kept beside its dumps.
    if is_folder(sources[0]) and _kind_of_file(target) != REPORT:
        sources = visible_entries(sources[0])
    for each in sources:
        with suppress(OSError):  # which the reader will explain
            if os.path.samestat(os.fstat(0) if source == "-" else each.stat(), target.stat()):
                raise InputError(
                    "The output would replace it", source=str(each), remedy="Choose another name."
                )


def kind_of(content: bytes | mmap.mmap) -> str:
    """What dx12lab would have written this as, in words; empty if it would not have."""
    start = content[:65_536]
    text = start.removeprefix(codecs.BOM_UTF8)
    for kind, (signature, mark) in _KINDS.items():
        if text.startswith(signature) and content.find(mark) >= 0:
            return kind
    if text == start:
        return ""
    # Later columns come and go with what a source records; the first two say which table it is.
    header = next((line for line in text.splitlines() if not line.startswith((b"#", b'"#'))), b"")
    titles = b", ".join(header.split(b",")[:2]).decode(errors="replace")
    return f"a CSV table of dx12lab's that starts with the columns {titles}"


def _kind_of_file(path: Path) -> str:
    if not path.is_file() or not path.stat().st_size:
        return ""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return kind_of(content)


def _check_writable(path: str | os.PathLike[str]) -> None:
    target = as_path(path)
    if names_a_folder(path) or (target.exists() and not target.is_file()):
        raise InputError("This is not a file", source=os.fspath(path), remedy="Give a file name.")
    # Renaming would get round the protection, which version control relies on.
    if target.exists() and not target.stat().st_mode & 0o222:
        raise InputError(
            "The file is read-only",
            source=os.fspath(path),
            remedy="Make it writable or check it out, or choose another name.",
        )


def as_path(path: str | os.PathLike[str]) -> Path:
    """Unquoted, and with ~ expanded unless it only starts a name, as in Excel's ~$heaps.csv."""
    text = unquoted(path)
    # Windows takes whatever follows a ~ for the name of a user.
    is_name = os.name == "nt" and Path(text).parts[:1] != ("~",)
    return Path(text if is_name else os.path.expanduser(text))  # noqa: PTH111


def unquoted(path: str | os.PathLike[str]) -> str:
    """A path without what copying it from Explorer, or passing it through a shell, has added."""
    # Path would take "" for the current folder.
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise InputError(f"{path!r:.80} is not a path", remedy="Check where it came from.")
    text = os.fspath(path)
    if os.path.lexists(text):
        return text
    # A file's Properties put an invisible U+202A in front, and "C:\dumps\" arrives as C:\dumps".
    text = text.removeprefix("\u202a")
    if quoted := re.fullmatch(r'\s*"([^"]+)"\s*', text):
        text = quoted[1]
    elif os.name == "nt":
        text = re.sub('(?<=[^"])"$', r"\\", text)
    if os.name == "nt" and re.search(r"[\a-\r]", text):
        remedy = r'In Python, \t and \n are not a backslash and a letter: write r"C:\temp\new".'
        raise InputError(f"{text!r:.80} is not a path", remedy=remedy)
    return text


def matches(path: str | os.PathLike[str]) -> list[str]:
    """The paths that * and ? stand for, which no shell on Windows expands; or else just `path`."""
    drive, rest = os.path.splitdrive(whole := as_path(path))
    if not re.search("[*?]", rest) or os.path.lexists(whole):
        return [unquoted(path)]
    pattern = drive + rest.replace("[", "[[]")  # brackets are common in names
    found = [each for each in glob.glob(pattern) if not Path(each).name.startswith("~$")]  # noqa: PTH207
    if not found:
        raise InputError("No file matches", source=unquoted(path), remedy="Check the pattern.")
    return sorted(found)


def is_null_device(path: str | os.PathLike[str]) -> bool:
    """Whether output to it is thrown away: NUL on Windows, and /dev/null elsewhere."""
    return unquoted(path).lower().removeprefix("\\\\.\\") == os.devnull


def is_folder(path: str | os.PathLike[str]) -> bool:
    """False too for a name that is too long or forbidden, where `Path.is_dir` would raise."""
    return os.path.isdir(as_path(path))  # noqa: PTH112


def names_a_folder(path: str | os.PathLike[str]) -> bool:
    """Whether an output path is a folder, or by its last slash is meant to become one."""
    return is_folder(path) or unquoted(path).endswith(("/", os.sep))


def storable(name: str) -> str:
    """A file's name as valid Unicode, which on Linux it need not be."""
    return name.encode(errors="replace").decode()


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn what the system says against reading a file or folder into an InputError."""
    try:
        yield
    except FileNotFoundError:
        remedy = "Check the path. For several dumps, give their folder."
        raise InputError("There is no such file", source=name, remedy=remedy) from None
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"It cannot be read ({getattr(error, 'strerror', None) or error})",
            source=name,
            remedy="Check that you may read it, and that no program has locked it.",
        ) from None


def visible_entries(folder: Path) -> list[Path]:
    """Without hidden files, and without the lock of a file that is open in Excel."""
    with reading(str(folder)), suppress(FileNotFoundError):
        return [path for path in folder.iterdir() if not path.name.startswith((".", "~$"))]
    return []


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"The folder cannot be made ({error.strerror})",
            source=os.fspath(folder),
            remedy="Choose a folder that you may write to.",
        ) from None
