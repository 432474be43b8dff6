"""The hidden command by which the launcher starts a site of the settings."""

from pathlib import Path

from fedcore.system.logs import configure_logs
from fedcore.system.run_folder import RunFolder


def listed_site(path: Path, name: str) -> None:
    """The participant of a site that is listed in the settings."""
    from fedmerit.cli.commands.join import open_link
    from fedmerit.launch.invites import invite_file
    from fedmerit.simulation.attacks.behaviours import rehearse
    from participant.client import Participant
    from participant.limits import Limits

    configure_logs("json")
    folder = RunFolder(path)
    settings = folder.settings()
    with open_link(invite_file(folder.listed_sites, name), None, folder.address(), "") as link:
        Participant(
            link, lambda federation: rehearse(folder, settings, name, federation), Limits()
        ).take_part()
