"""The operator's list of sites, as text."""

from typing import Any

from fedcore.text import printable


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
