"""A bounded cache of compiled graphs. If it is damaged, full or read-only, that only costs time."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from wdci_ros.files.cache import get_cache_directory
from wdci_ros.files.outputs import atomic_write

MAX_CACHE_BYTES = 256 * 2**20  # in each directory
_DIGEST_BYTES = 32


def get_or_build(directory_name: str, key: str, build: Callable[[], bytes]) -> bytes:
    path = get_cache_directory(directory_name) / key
    with suppress(OSError):
        stored = path.read_bytes()
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if digest == hashlib.sha256(content).digest():
            with suppress(OSError):
                path.touch()
            return content
    content = build()
    with suppress(OSError):
        with atomic_write(path) as partial:
            partial.write_bytes(hashlib.sha256(content).digest() + content)
        _evict_least_recent(path.parent)
    return content


def _evict_least_recent(directory: Path) -> None:
    total_bytes = 0
    files = filter(Path.is_file, directory.iterdir())
    for path in sorted(files, key=lambda file: -file.stat().st_mtime):
        total_bytes += path.stat().st_size
        if total_bytes > MAX_CACHE_BYTES:
            path.unlink()
