"""A copy of the ledger's head beside the database, which shows if that is empty or an old one."""

import re
from contextlib import suppress

from fedcore.security.signatures import Head
from fedcore.system.run_folder import RunFolder


def read_head(folder: RunFolder) -> Head | None:
    """None before the run begins. A copy that a power cut has spoilt proves nothing."""
    content = folder.head_file.read_bytes() if folder.head_file.exists() else b""
    found = re.fullmatch(rb"(\d{1,12}) ([0-9a-f]{64})\n", content)
    return Head(entries=int(found[1]), hash=found[2].decode()) if found else None


def write_head(folder: RunFolder, head: Head | None) -> None:
    """After the commit. It may lag behind the database, so it needs no sync and may fail."""
    with suppress(OSError):
        draft = folder.head_file.with_suffix(".draft")
        draft.write_text(f"{head.entries} {head.hash}\n" if head else "")
        draft.replace(folder.head_file)


def has_had_database(folder: RunFolder) -> bool:
    """A folder of format 1 has no head file."""
    traces = [folder.head_file, folder.report_file, *folder.models.glob("*.safetensors")]
    return any(path.exists() for path in traces)
