"""fedmerit invite and fedmerit sites: who takes part."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from fedcore.errors import InvalidInput
from fedcore.system.run_folder import RunFolder
from fedcore.text import printable
from fedmerit.cli.entry import new_app
from fedmerit.cli.options import AsJson, Folder, current

app = new_app("List, exclude, reinstate and revoke sites, and agree their sample counts.")


def _site_name(name: str) -> str:
    from fedcore.settings.values import check_site_name

    try:
        return check_site_name(name)
    except ValueError as error:
        raise InvalidInput(f"{name!r} cannot be a site: {error}.") from None


Site = Annotated[str, typer.Argument(metavar="SITE", callback=_site_name)]
Reason = Annotated[str, typer.Option(help="The site is told it, and the report shows it.")]


def invite(
    path: Folder,
    sites: Annotated[list[str], typer.Argument(metavar="SITE...")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")] = Path(),
    days: Annotated[float, typer.Option(help="Until the invites expire; at most 90.")] = 7,
) -> None:
    """Write a SITE.invite file for each partner. It works once."""
    from fedcore.settings.network import is_local
    from fedmerit.launch.invites import invite_file, make_invite
    from fedmerit.launch.operator_client import console

    names = list(dict.fromkeys(map(_site_name, sites)))
    out.mkdir(parents=True, exist_ok=True)
    with console(current(path)) as operator:
        known = operator.call("ListSites")["sites"]
        enrolled = {site["name"] for site in known if site["fingerprint"]}
        for name in names:
            made, bound = make_invite(operator, name, days)
            made.save(file := invite_file(out, name))
            expires = datetime.fromtimestamp(made.holder.expires, UTC)
            note = f" Using it replaces the key that {name} has now." if name in enrolled else ""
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


@app.command("list")
def list_sites(path: Folder, as_json: AsJson = False) -> None:
    """Every site, with the key fingerprint to compare with the partner's."""
    sites = _call(path, "ListSites")["sites"]
    print(json.dumps(sites, indent=2) if as_json else site_table(sites))


@app.command()
def exclude(path: Folder, site: Site, reason: Reason = "") -> None:
    """Shut a site out at once. It keeps its key and what it has earned."""
    _call(path, "ExcludeSite", site=site, reason=printable(reason))
    print(f"{site} is excluded.")


@app.command()
def reinstate(path: Folder, site: Site) -> None:
    """Let an excluded site back in, and forgive its faults so far."""
    _call(path, "ReinstateSite", site=site)
    print(f"{site} is reinstated. It takes part once the partner runs join again.")


@app.command()
def revoke(path: Folder, site: Site, reason: Reason = "") -> None:
    """Void a site's key and invites at once. Only a new invite brings it back."""
    _call(path, "RevokeSite", site=site, reason=printable(reason))
    print(f"{site} is revoked.")


@app.command()
def agree(
    path: Folder,
    site: Site,
    samples: Annotated[int, typer.Argument(min=0, max=2**63, help="0 ends the agreement.")],
) -> None:
    """Set the most samples that a site is credited with, from now on and where none was agreed."""
    _call(path, "AgreeSamples", site=site, samples=samples or None)
    outcome = f"is credited with at most {samples:,} samples" if samples else "has no agreed count"
    print(f"{site} {outcome}. Rounds that were played under an earlier agreement keep that one.")


def site_table(sites: list[dict[str, Any]]) -> str:
    if not sites:
        return "No site has been invited."
    rows = [["Site", "Status", "Samples", "Agreed", "Key fingerprint", ""]]
    rows += [
        [
            site["name"],
            site["presence"] if site["status"] == "active" else site["status"],
            f"{site['samples_claimed']:,}" if site["samples_claimed"] else "-",
            f"{site['samples_agreed']:,}" if "samples_agreed" in site else "-",
            site["fingerprint"] or "-",
            site["reason"],
        ]
        for site in sites
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(printable("  ".join(map(str.ljust, row, widths)).rstrip()) for row in rows)


def _call(path: Path, method: str, **values: object) -> dict[str, Any]:
    from fedmerit.launch.operator_client import console

    with console(RunFolder(path)) as operator:
        return operator.call(method, **values)
