"""Effective samples: a site's rows, less repeats and shared rows, weighed by their labels."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from contribution_service.valuation.agreement import label_factor
from contribution_service.valuation.overlap import Overlap, find_overlaps
from contribution_service.valuation.repetition import Suspicion
from contribution_service.valuation.standing import Standing, examine
from fedcore.errors import InvalidInput
from fedcore.models.tensors import Tensors
from fedcore.moments.feature_map import FeatureMap
from fedcore.moments.site import exact_moments
from fedcore.moments.upload import SKETCH_WIDTH, Moments
from fedcore.moments.worth import Cause, Worth
from fedcore.samples import Samples

EXAMINED_ROWS = 20  # outside a site's largest class. With fewer, its labels show nothing.
UNCHECKED_ROWS = 100


class Quality(NamedTuple):
    """A site's result in the exam: 0 is guessing and 1 is perfect."""

    value: float
    error: float


class _Claim(NamedTuple):
    rows_held: float
    rows: float
    minority: float  # the share outside its largest class
    suspicion: Suspicion

    @property
    def independent(self) -> float:
        return self.rows / self.suspicion.reported


def value_sites(
    feature_map: FeatureMap,
    seeds: Samples,
    uploads: Mapping[str, Callable[[], Tensors]],
    qualities: Mapping[str, Quality],
) -> dict[str, Worth]:
    """Each upload is loaded several times, and only one is in memory at once."""

    def load(name: str) -> Moments:
        return Moments.from_tensors(uploads[name](), len(feature_map.schema.classes))

    worths, claims, sketches = {}, {}, []
    for name in sorted(uploads):
        try:
            moments = load(name)
        except InvalidInput as error:
            worths[name] = Worth(rows=0, effective=0, refusal=str(error))
            continue
        minority = 1 - moments.counts.max() / moments.rows
        suspicion = Suspicion.of(moments, feature_map.chance_likeness)
        claims[name] = _Claim(moments.rows_held, moments.rows, minority, suspicion)
        sketches.append(moments.sketch / moments.rows)
    if claims:
        ceilings = _exam_ceilings(claims, qualities)
        suspicions = {name: claim.suspicion for name, claim in claims.items()}
        standings = examine(exact_moments(feature_map, seeds), load, suspicions, ceilings)
        own_rows = np.array([claims[name].rows / standings[name].repetition for name in claims])
        overlaps = find_overlaps(np.reshape(sketches, (-1, SKETCH_WIDTH)), own_rows, feature_map)
        usual_minority = float(np.median([claim.minority for claim in claims.values()]))
        for (name, claim), overlap in zip(claims.items(), overlaps, strict=True):
            factors = _factors(claim, standings[name], ceilings.get(name, 1), usual_minority)
            worths[name] = _worth(claim, standings[name], overlap, factors)
    return {name: worths[name] for name in uploads}


def _exam_ceilings(
    claims: Mapping[str, _Claim], qualities: Mapping[str, Quality]
) -> dict[str, float]:
    """Moments can be forged, so a site must also reach half the quality that its size promises."""
    sizes = {
        name: claim.independent
        for name, claim in claims.items()
        if name in qualities and claim.minority * claim.independent >= EXAMINED_ROWS
    }
    names = sorted(sizes, key=sizes.__getitem__)
    values, errors = np.reshape([qualities[name] for name in names], (-1, 2)).T
    surely, roots = values - 2 * errors, np.sqrt([sizes[name] for name in names])
    # The best of the smaller sites, or of the larger ones scaled down by the root of the size.
    larger = np.maximum.accumulate((surely / roots)[::-1])[::-1] * roots
    promised = np.maximum(np.maximum.accumulate(surely), larger)
    ceilings = np.where(promised > 0, 2 * (values + 2 * errors) / promised.clip(1e-9), 1)
    return dict(zip(names, map(float, ceilings.clip(0, 1)), strict=True))


def _factors(
    claim: _Claim, standing: Standing, ceiling: float, usual_minority: float
) -> dict[Cause, float]:
    """What each check would let a row count."""
    factors: dict[Cause, float] = {
        "labels": label_factor(standing.agreement.credited) if standing.agreement else 1,
        "stray class": standing.in_place,
        "exam": label_factor(ceiling),
    }
    own = claim.rows / standing.repetition
    if claim.minority * own < EXAMINED_ROWS and claim.minority <= usual_minority / 10:
        # Its labels show nothing, so the mean of its class is the only witness.
        vouched = max(claim.rows / standing.spread.repetition(3), UNCHECKED_ROWS)
        factors["one class"] = min(1, vouched / own)
    return factors


def _worth(
    claim: _Claim,
    standing: Standing,
    overlap: Overlap,
    factors: Mapping[Cause, float],
) -> Worth:
    own = claim.rows / standing.repetition
    agreement = standing.agreement
    cause = min(factors, key=factors.__getitem__)
    found = min(standing.repetition, claim.suspicion.from_sketch)
    return Worth(
        rows=round(claim.rows_held),
        effective=own * overlap.kept * factors[cause],
        repeated=claim.rows_held - own,
        shared=own * min(1, overlap.held_elsewhere),
        other_holders=overlap.other_holders,
        agreement=agreement.value if agreement else None,
        agreement_error=agreement.error if agreement else None,
        label_factor=factors[cause],
        cause=cause,
        understated_repeats=found > 2 * claim.suspicion.reported,
    )
