"""Takes out of an overview what members may not learn of each other's data."""

import re
from dataclasses import replace

from coordinator.pages.overview import Overview
from fedcore.preview import ExamPreview


def for_members(overview: Overview) -> Overview:
    """No generated or seed samples, no class mixes, and no results by class, also in the words."""
    report = overview.report
    name = "|".join(map(re.escape, sorted(overview.schema.classes, key=len, reverse=True)))
    telling = re.compile(rf", such as '({name})' for '({name})'|knows only one class, so it ")

    def reworded(texts: dict[str, str]) -> dict[str, str]:
        return {site: telling.sub("", text) for site, text in texts.items()}

    sites = [
        site.model_copy(update={"classes": [], "reason": telling.sub("", site.reason)})
        for site in report.sites
    ]
    rounds = [
        entry.model_copy(
            update={"refused": reworded(entry.refused), "excluded": reworded(entry.excluded)}
        )
        for entry in report.rounds
    ]
    by_class = [f"{entry.name} ({entry.generated})" for entry in report.exam]
    changes = {
        "sites": sites,
        "rounds": rounds,
        "model": report.model.model_copy(update={"class_accuracy": {}}),
        "exam": [],
        "notes": [note for note in report.notes if not any(text in note for text in by_class)],
    }
    return replace(
        overview, report=report.model_copy(update=changes), preview=ExamPreview(), is_full=False
    )
