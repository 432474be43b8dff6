"""The machine's cache, for files that can be made or fetched again."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import platformdirs

KEPT_SECONDS = 7 * 86_400
ABANDONED_SECONDS = 3_600


def cache_folder(name: str) -> Path:
    root = Path(os.environ.get("FEDMERIT_CACHE") or platformdirs.user_cache_path("fedmerit"))
    (root / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    return root / name


def sweep(folder: Path) -> None:
    """Delete what has not been touched for long."""
    for entry in folder.iterdir():
        with suppress(OSError):  # Another process may be sweeping too.
            age = time.time() - entry.stat().st_mtime
            if age > (ABANDONED_SECONDS if entry.suffix == ".part" else KEPT_SECONDS):
                remove(entry)


def remove(entry: Path) -> None:
    if entry.is_dir():
        # Renamed first, so that half of a folder never passes for the whole.
        shutil.rmtree(entry.rename(entry.with_suffix(".part")))
    else:
        entry.unlink()
