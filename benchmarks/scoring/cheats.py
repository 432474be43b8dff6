"""What each behaviour earns beside honest sites with as much data."""

from statistics import mean
from typing import get_args

from benchmarks.harness import Bench, Case, Document, Outcome, print_table
from fedcore.settings import Behaviour

ROUNDS = 6
BEHAVIOURS = [name for name in get_args(Behaviour) if name != "honest"]


def run(bench: Bench, case: Case, rule: str) -> Outcome:
    size = case.source.site_size
    groups: list[Document] = [
        {"name": "source", "samples": size},
        {"name": "honest", "sites": 4, "samples": size},
        *({"name": name, "samples": size, "behaviour": name} for name in BEHAVIOURS),
        {
            "name": "count-liar, no agreed count",
            "samples": size,
            "behaviour": "count-liar",
            "agreed_samples": False,
        },
    ]
    return bench.run(
        f"cheats-{case}-{rule}", bench.document(case, groups, rounds=ROUNDS, rule=rule)
    )


def earnings(outcome: Outcome) -> dict[str, str]:
    """Each site's contribution over the mean of the honest ones, and × if it was excluded."""
    usual = mean(site.contribution for site in outcome.group("honest"))
    cells = {
        site.name: f"{site.contribution / usual:.2f}{' ×' * (site.status != 'active')}"
        for site in outcome.report.sites
    }
    pair = outcome.site("copycat").contribution + outcome.site("source").contribution
    return cells | {"copycat and source": f"{pair / usual:.2f}"}


def report(bench: Bench, cases: list[Case]) -> None:
    outcomes = {str(case): run(bench, case, "audited") for case in cases}
    reasons = {site.name: site.reason for site in outcomes[str(cases[0])].report.sites}
    outcomes[f"basic, {cases[0]}"] = run(bench, cases[0], "basic")
    columns = [earnings(outcome) for outcome in outcomes.values()]
    names = [*BEHAVIOURS, "count-liar, no agreed count", "source", "copycat and source"]
    print_table(
        "Contribution over an equal honest site's (× marks an exclusion)",
        ["Site", *outcomes, f"Reason, {cases[0]}"],
        ([name, *(column[name] for column in columns), reasons.get(name, "")] for name in names),
    )
