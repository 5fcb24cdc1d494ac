"""Safe output: only our own files are replaced, and writes are atomic."""

import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wdci_ros.errors import WdciError


def check_no_overlap(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """An output never is or contains an input, by any name or link."""
    paths_by_id: dict[tuple[int, int], Path] = {}
    for source in inputs:
        for location in (
            source,
            *source.parent.resolve().joinpath(source.name).parents,
            *source.resolve().parents,
        ):
            with suppress(OSError):
                paths_by_id.setdefault(_get_file_id(location), source)
    for output in outputs:
        if output.exists() and (result := paths_by_id.get(_get_file_id(output))):
            relation = (
                "is also an input" if _is_same(output, result) else f"holds the input {result}"
            )
            raise WdciError(f"{output} {relation}; choose another output")


def validate_output_path(
    outputs: Collection[Path],
    inputs: Iterable[Path],
    overwrite: bool,
    is_own_output: Callable[[Path], bool] = lambda _: False,
) -> None:
    """Checks, before any work, that these files may be written.

    One that exists is replaced only if the user says so, or if it is the command's own earlier one.
    """
    check_no_overlap(outputs, inputs)
    for output in outputs:
        if output.is_dir():
            raise WdciError(f"{output} is a directory; name a file")
        if output.exists() and not overwrite and not _matches_safely(is_own_output, output):
            raise WdciError(f"{output} exists; add --overwrite to replace it")


@contextmanager
def atomic_write(path: Path, existing_files: Collection[Path] = ()) -> Iterator[Path]:
    """Yields a temporary path, and moves it to `path` if no error occurs.

    If both are directories, `existing_files` are deleted, and all other files are kept.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    near = path if path.is_dir() else path.parent  # on the same file system, also behind a link
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=near) as directory:
        partial = Path(directory) / (
            path.name if path.name not in ("", "..") else path.resolve().name
        )
        yield partial
        if not (partial.is_dir() and path.is_dir()):
            partial.replace(path)
            return
        files = [file for file in sorted(partial.rglob("*")) if file.is_file()]
        renames = {path / file.relative_to(partial): file for file in files}
        if foreign_files := [
            location for location in renames if location.exists() and location not in existing_files
        ]:
            raise WdciError(
                f"{foreign_files[0]} is in the way, and is no part of an earlier output"
            )
        for location, file in renames.items():
            location.parent.mkdir(parents=True, exist_ok=True)
            file.replace(location)
        for location in set(existing_files) - renames.keys():
            location.unlink(missing_ok=True)


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_same(first: Path, second: Path) -> bool:
    return second.exists() and first.samefile(second)


def _matches_safely(is_own_output: Callable[[Path], bool], path: Path) -> bool:
    try:
        return is_own_output(path)
    except (ValueError, OSError):  # what cannot be read is not ours
        return False
