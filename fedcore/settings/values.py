"""Kinds of value that several settings have."""

from pathlib import Path
from typing import Annotated
from unicodedata import normalize

from pydantic import AfterValidator, Field, ValidationInfo

from fedcore.messages.tasks import MAX_SAMPLES

TORCHVISION = "torchvision:"
DATABASE = "env:"
STANDARD_INPUT = Path("-")


def is_torchvision(path: Path) -> bool:
    """It names one of torchvision's data sets, and no file."""
    return str(path).startswith(TORCHVISION)


def is_on_disk(path: Path) -> bool:
    return not (is_torchvision(path) or str(path).startswith(DATABASE) or path == STANDARD_INPUT)


def beside_the_file(path: Path, info: ValidationInfo) -> Path:
    if not info.context or not is_on_disk(path):
        return path
    return Path(info.context["folder"], path.expanduser()).resolve()


def check_site_name(name: str) -> str:
    """Names become file names and certificate subjects."""
    if not name or len(name.encode()) > 64:
        raise ValueError("a site's name needs 1 to 64 bytes")
    if not name.isprintable() or name != name.strip() or name[0] == "." or {"/", "\\"} & set(name):
        raise ValueError(
            "a site's name may not hold slashes or control characters, start with a dot, "
            "or start or end with a space"
        )
    return name


def composed(name: str) -> str:
    """Equal for names that differ only in how Unicode spells their accents."""
    return normalize("NFC", name)


def _as_first_spelled(name: str, info: ValidationInfo) -> str:
    """Within a settings file. Names are never rewritten otherwise: stored runs rest on them."""
    spellings: dict[str, str] = info.context.setdefault("sites", {}) if info.context else {}
    return spellings.setdefault(composed(name), name)


DataPath = Annotated[Path, AfterValidator(beside_the_file)]
SiteName = Annotated[str, AfterValidator(check_site_name), AfterValidator(_as_first_spelled)]
Share = Annotated[float, Field(ge=0, le=1)]
Port = Annotated[int, Field(ge=1, le=65535)]
SampleCount = Annotated[int, Field(ge=1, le=MAX_SAMPLES)]
