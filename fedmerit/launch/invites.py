"""Asking the coordinator for an invite."""

from pathlib import Path

from fedcore.security.invite import Invite
from fedmerit.launch.operator_client import Console


def make_invite(operator: Console, site: str, days: float = 1) -> tuple[Invite, str]:
    """The invite, and the address that the coordinator listens on."""
    answer = operator.call("InviteSite", site=site, days=days)
    return Invite(**answer["invite"]), answer["bound"]


def invite_file(folder: Path, site: str) -> Path:
    return folder / f"{site}.invite"
