"""The files that a data path stands for."""

from pathlib import Path


def split_glob(path: Path) -> tuple[Path, str]:
    """The folder that a glob starts from, and its pattern. A path that exists is no glob."""
    if not path.exists():
        root = next((parent for parent in path.parents if parent.exists()), path)
        pattern = path.relative_to(root).as_posix()
        if root.is_file():  # a part of an archive, like photos.zip/train
            return root, ""
        if {*"*?["} & set(pattern):
            return root, f"{pattern}/*" if pattern.endswith("**") else pattern
    return path, ""


def files_of(path: Path) -> tuple[Path, list[Path]]:
    """Where the files of a file, a folder or a glob start, and those files but for hidden ones."""
    root, pattern = split_glob(path)
    if not root.is_dir():
        return root, [root] if root.is_file() else []
    try:
        matches = list(root.glob(pattern)) if pattern else [root]
    except ValueError:  # ** inside a name, which Python refuses before 3.13
        matches = []
    found = {file for match in matches for file in (match, *match.rglob("*"))}
    return root, sorted(
        file
        for file in found
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(root).parts)
    )
