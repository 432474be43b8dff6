"""Takes out of an overview what members may not learn of each other's data."""

from dataclasses import replace

from coordinator.reporting.overview import Overview
from fedcore.messages.preview import ExamPreview


def for_members(overview: Overview) -> Overview:
    """No generated or seed samples, class mixes or results by class. No reason names a class."""
    report = overview.report
    by_class = [f"{entry.name} ({entry.generated})" for entry in report.exam]
    changes = {
        "sites": [site.model_copy(update={"classes": []}) for site in report.sites],
        "model": report.model.model_copy(update={"class_accuracy": {}}),
        "exam": [],
        "notes": [note for note in report.notes if not any(text in note for text in by_class)],
    }
    return replace(
        overview, report=report.model_copy(update=changes), preview=ExamPreview(), is_full=False
    )
