"""Asking the coordinator for an invite."""

from pathlib import Path

from fedcore.rpc.messages import from_message
from fedcore.security.invite import Invite
from fedmerit.launch.operator_client import OperatorClient


def make_invite(operator: OperatorClient, site: str, days: float = 1) -> tuple[Invite, str]:
    """The invite, and the address that the coordinator listens on."""
    answer = operator.invite(site, days)
    return from_message(answer.invite, Invite), answer.bound


def invite_file(folder: Path, site: str) -> Path:
    return folder / f"{site}.invite"
