"""Small round records for the coordinator's pure decisions."""

from coordinator.records import Member, Round, Stake
from fedcore.messages.scoring import Finding, Scores, SiteScore
from fedcore.messages.tasks import Claim


def claim(samples, distinct=None):
    return Claim(samples=samples, distinct_samples=distinct or samples, label_counts=[samples, 0])


def members(*names, **changes):
    return {name: Member(name=name, **changes.get(name, {})) for name in names}


def finding(site, fault="none", group=""):
    return Finding(site=site, fault=fault, detail=f"was {fault}", copy_group=group)


def scores(merits, faults=None, groups=None):
    sites = [
        SiteScore(
            finding=finding(site, (faults or {}).get(site, "none"), (groups or {}).get(site, "")),
            examined=True,
            quality=merit,
            quality_low=merit - 0.1,
            merit=merit if merit > 0.1 else max(merit, 0) / 10,
        )
        for site, merit in merits.items()
    ]
    return Scores(sites=sites, exam=[])


def played(number, sizes, faults=None, groups=None, scored=None):
    return Round(
        number=number,
        start_model="",
        stakes={site: Stake(claim=claim(size), credited=size) for site, size in sizes.items()},
        findings={
            site: finding(site, (faults or {}).get(site, "none"), (groups or {}).get(site, ""))
            for site in sizes
        },
        scores=scored,
    )
