"""Marginal shares, from the sites' rows through their noised summaries."""

import numpy as np
import pytest

from contribution_service.valuation.valuer import Valuer
from fedcore.errors import InvalidInput
from fedcore.messages.schema import Column, Schema
from fedcore.messages.valuation import SiteSummary, Valuing
from fedcore.models.tensors import deserialise, serialise
from fedcore.moments.feature_map import FeatureMap
from fedcore.moments.site import summarise
from fedcore.samples import Samples, concatenate

COLUMNS = 12
SCHEMA = Schema(
    classes=["a", "b", "c"],
    label="label",
    columns=[Column(name=f"x{at}", type="number") for at in range(COLUMNS)],
)


def draw(seed, rows, mix=(1, 1, 1), guessed=0.0):
    random = np.random.default_rng(seed)
    labels = random.choice(3, rows, p=np.divide(mix, sum(mix)))
    features = random.standard_normal((rows, COLUMNS)) + 2 * np.eye(3, COLUMNS)[labels]
    labels = np.where(random.random(rows) < guessed, random.integers(0, 3, rows), labels)
    return Samples(features.astype(np.float32), labels)


def shares(sites, *, count_repeats=False, **changes):
    """`changes` replace fields of a site's summary."""
    valuer = Valuer(SCHEMA, draw(0, 200), count_repeats=count_repeats)
    drawn = valuer.draw_feature_map(1)
    feature_map = FeatureMap(SCHEMA, deserialise(drawn))
    summaries = [
        SiteSummary(
            site=name,
            summary=serialise(summarise(feature_map, samples, sum(name.encode()))),
            credited_samples=len(samples),
        ).model_copy(update=changes.get(name))
        for name, samples in sites.items()
    ]
    found = valuer.value(Valuing(feature_map=drawn, sites=summaries), with_marginal=True)
    return {worth.site: worth.marginal for worth in found}


OTHERS = {"north": draw(1, 400), "south": draw(2, 400)}


def test_shares_follow_size_and_labels_and_level_off():
    found = shares(
        OTHERS
        | {
            "large": draw(3, 1600),
            "noisy": draw(4, 400, guessed=0.5),
            "guessing": draw(5, 400, guessed=1),
        }
    )
    assert sum(found.values()) == pytest.approx(1)
    assert 2 * found["north"] > found["large"] > found["north"] > found["noisy"] > 0
    assert found["south"] == pytest.approx(found["north"], rel=0.15)
    assert found["guessing"] == 0


@pytest.mark.parametrize("mix", [(1, 1, 1), (0, 0, 1)])
def test_the_only_source_of_a_class_gains(mix):
    source = {"source": draw(3, 400, mix)}
    without = {"north": draw(1, 400, (1, 1, 0)), "south": draw(2, 400, (1, 1, 0))}
    assert shares(without | source)["source"] > 1.15 * shares(OTHERS | source)["source"]


@pytest.mark.parametrize("padding", ["copies", "guesses"])
def test_padding_gains_nothing(padding):
    own = draw(3, 150)
    more = [own] * 9 if padding == "copies" else [draw(4, 1350, guessed=1)]
    plain, padded = (shares(OTHERS | {"site": one}) for one in (own, concatenate([own, *more])))
    assert padded["site"] <= 1.03 * plain["site"]


def test_copies_count_if_the_operator_says_so():
    sites = OTHERS | {"site": concatenate([draw(3, 100)] * 10)}
    assert shares(sites, count_repeats=True)["site"] > 1.3 * shares(sites)["site"]


def test_rows_beyond_the_credited_count_add_nothing():
    found = shares(OTHERS | {"site": draw(3, 3000)}, site={"credited_samples": 400})
    assert found["site"] == pytest.approx(found["north"], rel=0.1)


def test_a_fine_summary_earns_nothing_with_an_audit_model_that_guesses():
    good, guessing = ({"quality": value, "quality_error": 0.02} for value in (0.8, 0.0))
    found = shares(OTHERS | {"site": draw(3, 3000)}, north=good, south=good, site=guessing)
    assert found["site"] < 0.01


def test_noise_costs_no_small_honest_site_half_its_share():
    found = shares({f"site-{at}": draw(10 + at, 30) for at in range(10)} | OTHERS)
    small = [found[f"site-{at}"] for at in range(10)]
    assert min(small) > max(small) / 2


def test_a_broken_summary_is_refused():
    broken = {"summary": serialise({"counts": np.zeros(3)})}
    with pytest.raises(InvalidInput, match="wrong tensors"):
        shares(OTHERS | {"site": draw(3, 50)}, site=broken)


def test_a_crowd_is_valued_alike_in_any_order():
    sites = {f"site-{at}": draw(10 + at, 100 + 20 * at) for at in range(14)}
    assert shares(dict(reversed(sites.items()))) == shares(sites)
