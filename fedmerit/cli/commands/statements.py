"""fedmerit statements and fedmerit verify: proof of who earned what, and its check."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedcore.errors import InvalidInput
from fedcore.system.files import write_durably
from fedcore.system.run_folder import RunFolder
from fedcore.text import counted, printable
from fedmerit.cli.options import AsJson, Folder

if TYPE_CHECKING:
    from fedcore.security.certificates import PublicKey

LEDGER_FILE = "ledger.jsonl"


def statements(
    path: Folder,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: DIR/statements.")
    ] = None,
) -> None:
    """Write the signed ledger, and each site's statement."""
    from coordinator.reporting.statements import Statements
    from coordinator.store import RunStore

    folder, out = RunFolder(path), out or path / "statements"
    settings = folder.settings()
    with RunStore.snapshot(folder.database) as store:
        notary, names = Statements(folder, store, settings), store.names()
        write_durably(out / LEDGER_FILE, *notary.ledger_file())
        for name in names:
            write_durably(out / f"{name}.statement.json", notary.statement(name))
    print(f"Wrote {out / LEDGER_FILE}, and {counted(len(names), 'statement')} beside it.")
    print("Any member may have the ledger. Give each site only its own statement.")


def verify(
    file: Annotated[Path, typer.Argument(help="A statement, or a ledger.")],
    ledger: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check the statement against this ledger.")
    ] = None,
    invite: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your invite, which says who must have signed."),
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Your site's folder. Default: the one that holds FILE."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a statement's signature and arithmetic, or a ledger's chain. It needs no network."""
    from coordinator.contributions import contributions
    from fedcore.security.certificates import fingerprint
    from fedmerit import verification as checks
    from participant.site_folder import HEADS_FILE

    if state and not state.is_dir():
        raise InvalidInput(f"There is no folder at {state}.")
    beside = invite.with_suffix(".site") if invite else None
    home = state or (beside if beside and not (file.parent / HEADS_FILE).exists() else file.parent)
    facts: dict[str, Any] = {}
    lines: list[str] = []
    chain: checks.Chain | None
    if checks.is_ledger(file):
        if ledger:
            raise InvalidInput(f"{file} is a ledger. Name a statement with --ledger, or drop it.")
        chain = checks.read_chain(file)
        key, books = chain.key, checks.replay(chain, len(chain.hashes))
        facts["contributions"] = shares = contributions(books.earned)
        lines += [f"{site}: {share:.2%}" for site, share in sorted(shares.items())]
    else:
        statement, key = checks.read_statement(file)
        site, run = statement.site, statement.run
        facts |= {"site": site.name, "contribution": site.contribution, "rounds": run.rounds}
        so_far = "" if run.model_sha256 else ", with more to come"
        lines.append(
            f"The signature and the arithmetic are right: {site.name} has "
            f"{site.contribution:.2%} after {counted(run.rounds, 'round')}{so_far}."
        )
        chain = checks.read_chain(ledger) if ledger else None
        if chain:
            if chain.key != key:
                raise checks.Unverified("The statement and the ledger have different signers.")
            checks.check_against(statement, chain)
            lines.append("The ledger gives the same earnings, and the same total.")
            if later := len(chain.hashes) - run.head.entries:
                facts["later_entries"] = later
                lines.append(f"The ledger has {later:,} more, later entries, which may move it.")
        else:
            lines.append("Not checked: the other sites' total. That needs --ledger.")
    if chain:
        facts["entries"] = len(chain.hashes)
        lines.append(f"The ledger's {len(chain.hashes):,} entries form one chain.")
        if (home / HEADS_FILE).exists():
            facts["heads"] = heads = checks.check_heads(home / HEADS_FILE, chain)
            lines.append(f"It holds the {counted(heads, 'head')} that this site was sent.")
        else:
            lines.append("Not checked: that it was never rewritten. That needs a site's --state.")
    trusted = _trusted_key(invite, home)
    if trusted and trusted != key:
        raise checks.Unverified(f"{file} was not signed by your federation's authority.")
    facts |= {"authority": fingerprint(key), "authority_checked": bool(trusted)}
    whose = "your federation's." if trusted else "not checked. Add --invite to compare it."
    lines.append(f"The signer's key, {fingerprint(key)}, is {whose}")
    print(json.dumps(facts, indent=2) if as_json else "\n".join(map(printable, lines)))


def _trusted_key(invite: Path | None, home: Path) -> "PublicKey | None":
    from fedcore.security.invite import Invite
    from fedcore.security.signatures import authority_key

    if invite:
        return authority_key(Invite.load(invite).identity.authority)
    for path in home.glob("keys/*/ca.crt"):
        try:
            return authority_key(path.read_bytes())
        except ValueError:
            raise InvalidInput(f"{path} is damaged. Name your invite with --invite.") from None
    return None
