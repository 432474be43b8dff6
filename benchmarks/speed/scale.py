"""How the time for each site grows from 100 table sites to 1,000."""

from pathlib import Path

from benchmarks.harness import Document, print_table, verdict
from benchmarks.speed.simulated import new_parser, timed

TARGET = 1.5


def federation(data: Path, sites: int, samples: int, rounds: int) -> Document:
    """Default screen, audits and GAN. One site is a copycat, for copy detection to find."""
    return {
        "task": {"label": "tier"},
        "training": {"rounds": rounds},
        "split": {"data": data.resolve() / "customers.csv"},
        "groups": [
            {"name": "site", "sites": sites - 1, "samples": samples},
            {"name": "copycat", "samples": samples, "behaviour": "copycat"},
        ],
    }


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--sites", type=int, nargs=2, default=[100, 1000])
    parser.add_argument("--samples", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=6)
    options = parser.parse_args()

    # Loading torch would otherwise be charged to the smaller run, and flatter the growth.
    timed(federation(options.data, min(options.sites[0], 8), options.samples, 1), options.work)
    rows: list[list[object]] = []
    each = []
    for sites in options.sites:
        seconds, report, ordinary = timed(
            federation(options.data, sites, options.samples, options.rounds), options.work
        )
        # A round with no audit has no GAN, whose fixed cost weighs more on few sites.
        each.append([seconds / sites, sum(ordinary) / len(ordinary) / sites])
        copies = sum("copy" in site.flags for site in report.sites)
        milliseconds = (f"{1000 * value:.1f}" for value in each[-1])
        rows.append([f"{sites:,}", f"{seconds:.1f}", *milliseconds, copies])
    growths = [large / small for small, large in zip(*each, strict=True)]
    cells = (f"{growth:.2f}× (under {TARGET}: {verdict(growth < TARGET)})" for growth in growths)
    print_table(
        f"Table sites of {options.samples:,} rows, {options.rounds} rounds with audits",
        [
            "Sites",
            "Seconds",
            "ms a site, whole run",
            "ms a site, round with no audit",
            "Flagged as copies, of 2",
        ],
        [*rows, ["Growth", "", *cells, ""]],
    )


if __name__ == "__main__":
    main()
