"""The feature map, the sites' summaries and the weights, over gRPC."""

import grpc
import numpy as np
import pytest

from fedcore.data import load_samples
from fedcore.messages.tasks import Task
from fedcore.models.tensors import deserialise, serialise
from fedcore.rpc.client import connect
from fedcore.rpc.messages import from_message
from fedcore.stubs import contribution_pb2 as wire
from fedcore.stubs import contribution_pb2_grpc, coordinator_pb2, coordinator_pb2_grpc
from participant.core import Site
from tests.integration import kit


@pytest.fixture
def scorer(centre):
    return contribution_pb2_grpc.ContributionServiceStub(centre.channel("contribution"))


@pytest.fixture
def feature_map(scorer):
    return scorer.DrawFeatureMap(wire.DrawFeatureMapRequest(seed=1)).feature_map


def site_of(centre, name, rows=slice(None)):
    schema = centre.folder.schema()
    samples = load_samples(centre.root / f"{name}.csv", schema).take(rows)
    return Site(name, samples, centre.folder.settings().federation(schema), secret=name.encode())


def summarised(name, site, feature_map):
    summary = serialise(site.summary(feature_map))
    return wire.SiteSummary(site=name, summary=summary, credited_samples=site.claim().samples)


def fetch_map(stub):
    """The coordinator is unavailable until the contribution service has drawn the map."""

    def ask():
        call = stub.GetFeatureMap.future(coordinator_pb2.GetFeatureMapRequest())
        return call.code() != grpc.StatusCode.UNAVAILABLE and call.result().feature_map

    return kit.eventually(ask)


def filled(content, name, value):
    tensors = deserialise(content)
    return serialise(tensors | {name: np.full_like(tensors[name], value)})


def test_a_seed_draws_one_feature_map(scorer):
    first, again, other = (
        scorer.DrawFeatureMap(wire.DrawFeatureMapRequest(seed=n)) for n in (5, 5, 2**63 - 1)
    )
    assert first == again != other
    with kit.fails("INVALID_ARGUMENT", "seed"):
        scorer.DrawFeatureMap(wire.DrawFeatureMapRequest(seed=2**63))


def test_a_site_and_an_unused_invite_get_the_runs_feature_map(centre):
    (site,), invite = centre.puppets("mapped"), centre.invite("undecided")
    with connect(invite.address, "coordinator", invite.identity) as channel:
        early = coordinator_pb2_grpc.CoordinatorServiceStub(channel)
        assert fetch_map(early) == fetch_map(site.stub)
        assert site_of(centre, "north").summary(fetch_map(early))["counts"].sum() == 200
        kit.enrol(invite)
        with kit.fails("PERMISSION_DENIED", "used"):
            fetch_map(early)


def test_a_rule_without_summaries_has_no_feature_map(new_centre):
    (site,) = new_centre({"scoring.rule": "none"}).start("coordinator").puppets("north")
    with kit.fails("FAILED_PRECONDITION", "no summaries"):
        fetch_map(site.stub)


def test_copies_are_worth_nothing(centre, scorer, feature_map):
    padded = site_of(centre, "south", np.tile(np.arange(150), 4))
    sites = [
        summarised("north", site_of(centre, "north"), feature_map),
        summarised("south", padded, feature_map),
    ]
    north, south = scorer.Value(wire.ValueRequest(feature_map=feature_map, sites=sites)).sites
    assert (north.site, north.note, north.sharing_group) == ("north", "", "")
    assert [north.effective_samples, south.effective_samples] == pytest.approx([200, 150], rel=0.1)
    assert "of its 600 rows repeat others" in south.note
    assert not scorer.Value(wire.ValueRequest(feature_map=feature_map)).sites
    with kit.fails("INVALID_ARGUMENT", "name of its own"):
        scorer.Value(wire.ValueRequest(feature_map=feature_map, sites=sites * 2))


def test_what_is_no_feature_map_is_refused(centre, scorer, feature_map):
    north = summarised("north", site_of(centre, "north"), feature_map)
    narrow = deserialise(feature_map) | {"feature_mean": np.zeros(3, np.float32)}
    for content, words in [
        (b"", "not a safetensors file"),
        (feature_map[:-1], "not a safetensors file"),
        (north.summary, "wrong tensors"),
        (serialise(narrow), "wrong tensors"),
        (filled(feature_map, "directions", np.nan), "impossible"),
        (filled(feature_map, "signature_scale", 0), "impossible"),
        (filled(feature_map, "bandwidth", -1), "impossible"),
        (filled(feature_map, "seed", -1), "impossible"),
    ]:
        with kit.fails("INVALID_ARGUMENT", words):
            scorer.Value(wire.ValueRequest(feature_map=content, sites=[north]))


def test_what_is_no_summary_is_refused(centre, scorer, feature_map):
    (site,) = centre.puppets("garbled")
    sound = summarised("north", site_of(centre, "north"), feature_map).summary
    for content, words in [
        (sound[:-1], "not a safetensors file"),
        (feature_map, "wrong tensors"),
        (filled(sound, "sums", np.nan), "NaN"),
        (filled(sound, "counts", -1), "impossible counts"),
    ]:
        with kit.fails("INVALID_ARGUMENT", words):
            site.join(summary=content)
        garbled = wire.SiteSummary(site="garbled", summary=content, credited_samples=90)
        with kit.fails("INVALID_ARGUMENT", words):
            scorer.Value(wire.ValueRequest(feature_map=feature_map, sites=[garbled]))
    with kit.fails("FAILED_PRECONDITION", "Join before"):
        site.news()


def test_weights_follow_effective_samples_up_to_the_credited_ones(scorer):
    def upload(site, credited, **worth):
        found = {"site": site, **worth} if worth else None
        return wire.AcceptedUpload(site=site, credited_samples=credited, worth=found)

    uploads = [
        upload("padded", 1000, effective_samples=100),
        upload("capped", 200, effective_samples=900),
        upload("twin", 600, effective_samples=600, sharing_group="g", shared_with_each=1),
        upload("unvalued", 5000),
        upload("refused", 600, effective_samples=600, sharing_group="g"),
    ]
    merits = {"padded": 1, "capped": 1, "refused": 0}
    weights = scorer.Weigh(wire.WeighRequest(uploads=uploads, merits=merits)).weights
    assert dict(weights) == pytest.approx(
        {"padded": 1 / 12, "capped": 2 / 12, "twin": 3 / 12, "unvalued": 6 / 12, "refused": 0}
    )
    assert not scorer.Weigh(wire.WeighRequest()).weights
    for request in [
        {"uploads": uploads, "merits": {"twin": -1}},
        {"uploads": uploads, "merits": {"twin": np.inf}},
        {"uploads": [upload("a", 9, effective_samples=np.nan)]},
        {"uploads": [upload("a", 9, effective_samples=9, shared_with_each=-1)]},
        {"uploads": [upload("a", 2**64 - 1)]},
    ]:
        with kit.fails("INVALID_ARGUMENT"):
            scorer.Weigh(wire.WeighRequest(**request))


def test_a_client_that_sends_no_summary_trains_has_its_pay_held_and_is_told_why(new_centre):
    centre = new_centre(
        {"training.rounds": 1, "training.holdout": 0, "scoring.samples_per_class": 0}
    )
    centre.start("coordinator", "contribution")
    sites = {name: site_of(centre, name) for name in ("north", "south")}
    puppets = dict(zip(sites, centre.puppets(*sites), strict=True))
    summary = serialise(sites["north"].summary(fetch_map(puppets["north"].stub)))
    puppets["north"].join(**sites["north"].claim().model_dump(), summary=summary)
    puppets["south"].join(**sites["south"].claim().model_dump())
    for name in [*sites, *sites]:  # the round, and then the audit
        task = puppets[name].news().task
        start = deserialise(puppets[name].download(task))
        puppets[name].upload(task, serialise(sites[name].perform(from_message(task, Task), start)))
    kit.eventually(lambda: puppets["south"].news().finished)

    assert dict(centre.report().rounds[0].weights) == pytest.approx(
        {"north": 200 / 350, "south": 150 / 350}, rel=0.05
    )
    result = puppets["south"].stub.GetResult(coordinator_pb2.GetResultRequest()).site
    assert (result.rounds_accepted, result.contribution, len(result.earnings)) == (1, 0, 0)
    assert [line.points for line in result.held] == [150]
    assert "is held" in result.reason and "no summary of its data" in result.reason
