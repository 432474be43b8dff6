"""Effective samples: a site's rows, less repeats and shared rows, weighed by their labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from contribution_service.valuation.agreement import Agreement, label_factor, measure_agreement
from contribution_service.valuation.overlap import Overlap, find_overlaps
from contribution_service.valuation.reference import Classes, Reference
from contribution_service.valuation.repetition import (
    believed_repetition,
    measure_spread,
    sketch_repetition,
)
from fedcore.errors import InvalidInput
from fedcore.models.tensors import Tensors
from fedcore.moments.feature_map import FeatureMap
from fedcore.moments.site import exact_moments
from fedcore.moments.upload import SKETCH_WIDTH, Moments
from fedcore.moments.worth import Worth
from fedcore.samples import Samples

PASSES = 5
EXAMINED_ROWS = 10  # outside a site's largest class. With fewer, its audit model shows nothing.


class Quality(NamedTuple):
    """A site's result in the exam: 0 is guessing and 1 is perfect."""

    value: float
    error: float


@dataclass(frozen=True)
class _Standing:
    """What is believed of a site so far. `trust` is the weight of its class means."""

    rows: float
    reported: float
    from_sketch: float
    repetition: float
    examinable: bool
    trust: float = 0.0
    agreement: Agreement | None = None


def value_sites(
    feature_map: FeatureMap,
    seeds: Samples,
    uploads: Mapping[str, Callable[[], Tensors]],
    qualities: Mapping[str, Quality],
) -> dict[str, Worth]:
    """Each upload is loaded several times, and only one is in memory at once."""
    classes = len(feature_map.schema.classes)

    def load(name: str) -> Moments:
        return Moments.from_tensors(uploads[name](), classes)

    worths, standings, sketches = {}, {}, []
    for name in sorted(uploads):
        try:
            moments = load(name)
        except InvalidInput as error:
            worths[name] = Worth(rows=0, effective=0, refusal=str(error))
            continue
        standings[name] = _first_standing(moments, feature_map)
        sketches.append(moments.sketch / moments.rows)
    exams = _exam_ceilings(standings, qualities)

    # Trust starts with the seeds alone, and spreads to the sites that agree with the trusted.
    anchor = Reference.of(Classes.of(exact_moments(feature_map, seeds), noised=False), 1, 1)
    reference = anchor
    for _ in range(PASSES):
        following = anchor
        for name, before in standings.items():
            moments = load(name)
            site = Classes.of(moments)
            others = reference.plus(Reference.of(site, before.repetition, before.trust), -1)
            standings[name] = now = _judged(before, moments, site, others, exams.get(name, 1))
            following = following.plus(Reference.of(site, now.repetition, now.trust))
        reference = following

    own_rows = np.array([site.rows / site.repetition for site in standings.values()])
    overlaps = find_overlaps(np.reshape(sketches, (-1, SKETCH_WIDTH)), own_rows, feature_map)
    for (name, standing), overlap in zip(standings.items(), overlaps, strict=True):
        worths[name] = _worth(standing, overlap, exams.get(name, 1))
    return {name: worths[name] for name in uploads}


def _first_standing(moments: Moments, feature_map: FeatureMap) -> _Standing:
    reported = moments.rows / moments.independent
    from_sketch = sketch_repetition(moments, feature_map.chance_likeness)
    examinable = moments.rows - moments.counts.max() >= EXAMINED_ROWS * reported
    return _Standing(moments.rows, reported, from_sketch, max(reported, from_sketch), examinable)


def _exam_ceilings(
    standings: Mapping[str, _Standing], qualities: Mapping[str, Quality]
) -> dict[str, float]:
    """Moments can be forged, so a site must also reach half the quality of any smaller site."""
    examined = [name for name, site in standings.items() if site.examinable and name in qualities]
    ceilings, best = {}, 0.0
    for name in sorted(examined, key=lambda name: standings[name].rows / standings[name].reported):
        value, error = qualities[name]
        if best:
            ceilings[name] = float(np.clip(2 * (value + 2 * error) / best, 0, 1))
        best = max(best, value - 2 * error)
    return ceilings


def _judged(
    before: _Standing, moments: Moments, site: Classes, others: Reference, exam: float
) -> _Standing:
    spread = measure_spread(site, max(before.reported, before.from_sketch), others)
    repetition = believed_repetition(moments, before.from_sketch, spread)
    agreement = measure_agreement(site, repetition, others)
    labels = float(np.clip(agreement.separation + agreement.error, 0, exam)) if agreement else exam
    # However many rows a site claims, it counts only as far as its class means fit the others'.
    unexplained = (spread.sampling * repetition + spread.other_errors) / (spread.observed + 1e-30)
    surplus = spread.repetition() / repetition
    trust = labels**8 * min(1, unexplained, 1 / surplus)
    return replace(before, repetition=repetition, trust=trust, agreement=agreement)


def _worth(site: _Standing, overlap: Overlap, exam: float) -> Worth:
    own, agreement = site.rows / site.repetition, site.agreement
    labels = agreement.credited if agreement else 1
    factor = label_factor(min(labels, exam))
    return Worth(
        rows=round(site.rows),
        effective=own * overlap.kept * factor,
        repeated=site.rows - own,
        shared=own * min(1, overlap.held_elsewhere),
        other_holders=overlap.other_holders,
        agreement=agreement.value if agreement else None,
        agreement_error=agreement.error if agreement else None,
        label_factor=factor,
        failed_exam=exam < labels and factor < 1,
        understated_repeats=min(site.repetition, site.from_sketch) > 2 * site.reported,
    )
