"""fedmerit invite: a file with which a partner joins."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from fedcore.settings.network import is_local
from fedcore.settings.values import composed
from fedmerit.cli.commands.centre.sites import site_name
from fedmerit.cli.options import Folder
from fedmerit.launch.invites import invite_file, make_invite
from fedmerit.launch.operator_client import operator_client
from fedmerit.launch.prepare import refreshed


def invite(
    path: Folder,
    sites: Annotated[list[str], typer.Argument(metavar="SITE...")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")] = Path(),
    days: Annotated[float, typer.Option(help="Until the invites expire; at most 90.")] = 7,
) -> None:
    names = {composed(name): name for name in map(site_name, sites)}.values()
    out.mkdir(parents=True, exist_ok=True)
    with operator_client(refreshed(path)) as operator:
        enrolled = {site.name for site in operator.sites() if site.fingerprint}
        for name in names:
            made, bound = make_invite(operator, name, days)
            made.save(file := invite_file(out, name))
            expires = datetime.fromtimestamp(made.holder.expires, UTC)
            has_key = made.holder.name in enrolled
            note = f" Using it replaces the key that {name} has now." if has_key else ""
            print(f"{file} works once, until {expires:%Y-%m-%d %H:%M} UTC.{note}")
    print("Send each privately. The partner runs: fedmerit join SITE.invite --data PATH")
    if is_local(made.address):
        print(
            f"Warning: the invites point to {made.address}, which a partner on another machine "
            'cannot reach. Set network.host (to "0.0.0.0", say) and network.advertise in '
            "federation.toml, and invite again."
        )
    elif is_local(bound) and not bound.startswith(("0.0.0.0:", "[::]:")):
        print(
            f"Warning: the coordinator listens only on {bound}. Partners cannot reach it at "
            f"{made.address} unless something forwards that address, or you set network.host."
        )
