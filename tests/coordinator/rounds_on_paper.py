"""Small ledgers, for the rules' pure decisions."""

from coordinator.store.entries import rules_entry
from fedcore.ledger.entries import Round, Score, Scoring, Site, Upload
from fedcore.ledger.state import LedgerState
from fedcore.messages.tasks import Claim
from fedcore.settings import Settings


def claim(samples):
    return Claim(samples=samples, label_counts=[samples, 0])


def settings_with(**scoring):
    return Settings(task={"seed_data": "seed.csv"}, scoring=scoring)


def ledger_of(rounds, scoring=None, version=None, **sites):
    """`sites` has the fields of those that are not ordinary."""
    rules = rules_entry(settings_with(**scoring or {}), classes=10)
    names = {name for entry in rounds if entry.kind == "round" for name in entry.uploads}
    return LedgerState(
        [
            rules.model_copy(update={"version": version or rules.version}),
            *(Site(kind="site", name=name, **sites.get(name, {})) for name in names | set(sites)),
            *rounds,
        ]
    )


def scores(merits, faults=None, groups=None, **fields):
    """Effective samples are those of a site of 100 rows."""
    return Scoring(
        scores={
            site: Score(
                model="audit",
                fault=(fault := (faults or {}).get(site, "none")),
                detail=f"was {fault}",
                copy_group=(groups or {}).get(site, ""),
                examined=True,
                quality=merit,
                quality_low=merit - 0.1,
                effective=100 * max(merit, 0),
                merit=merit if merit > 0.1 else max(merit, 0) / 10,
            )
            for site, merit in merits.items()
        },
        **fields,
    )


def played(number, sizes, faults=None, groups=None, scored=None, **fields):
    uploads = {
        site: Upload(
            **{"claimed": size, "credited": size} | fields.get(site, {}),
            fault=(fault := (faults or {}).get(site, "none")),
            detail=f"was {fault}",
            copy_group=(groups or {}).get(site, ""),
        )
        for site, size in sizes.items()
    }
    return Round(kind="round", number=number, uploads=uploads, scoring=scored)
