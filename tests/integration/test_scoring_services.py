"""ContributionService, GanService and ModelService, with the operator's certificate."""

import hashlib
import zlib

import numpy as np
import pytest
import safetensors.numpy
from grpc_health.v1 import health_pb2, health_pb2_grpc

from fedcore.data import load_samples
from fedcore.messages.tasks import Recipe, Task, TaskId
from fedcore.models.tensors import serialise
from fedcore.security.identity import SERVICES
from fedcore.stubs import contribution_pb2 as wire
from fedcore.stubs import contribution_pb2_grpc, gan_pb2, gan_pb2_grpc, models_pb2, models_pb2_grpc
from participant.core import Site
from tests.integration import kit

ABSENT = "0" * 64
COUNTS = [30, 30, 30]


def put(stub, content, sha256=None):
    header = models_pb2.ModelHeader(
        sha256=sha256 or hashlib.sha256(content).hexdigest(), size=len(content)
    )
    chunk = models_pb2.Chunk(data=content, crc32=zlib.crc32(content))
    parts = [models_pb2.PutModelRequest(header=header), models_pb2.PutModelRequest(chunk=chunk)]
    stub.PutModel(iter(parts))
    return header.sha256


def get(stub, sha256):
    stream = stub.GetModel(models_pb2.GetModelRequest(sha256=sha256))
    return b"".join(message.chunk.data for message in stream)


@pytest.fixture
def scorer(centre):
    return contribution_pb2_grpc.ContributionServiceStub(centre.channel("contribution"))


@pytest.fixture
def caches(centre):
    return {
        service: models_pb2_grpc.ModelServiceStub(centre.channel(service))
        for service in ("contribution", "gan")
    }


@pytest.fixture
def models(centre, scorer, caches):
    """A start, and a model trained from it."""
    start = scorer.DrawModel(wire.DrawModelRequest(seed=1, for_audit=True)).sha256
    schema = centre.folder.schema()
    samples = load_samples(centre.root / "north.csv", schema)
    site = Site("north", samples, centre.folder.settings().federation(schema), secret=b"north")
    recipe = Recipe(optimiser="adam", learning_rate=0.003, batch_size=32, steps=60)
    task = Task(id=TaskId(round=1, kind="audit"), start_model=start, seed=0, recipe=recipe)
    trained = site.perform(task, safetensors.numpy.load(get(caches["contribution"], start)))
    return start, put(caches["contribution"], serialise(trained))


def submissions(**models):
    return [wire.Submission(site=s, model=m, label_counts=COUNTS) for s, m in models.items()]


@pytest.mark.parametrize("service", SERVICES)
def test_health(centre, service):
    answer = health_pb2_grpc.HealthStub(centre.channel(service)).Check(
        health_pb2.HealthCheckRequest()
    )
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_a_seed_draws_one_model(scorer):
    first, again, other = (scorer.DrawModel(wire.DrawModelRequest(seed=n)) for n in (5, 5, 6))
    assert first.sha256 == again.sha256 != other.sha256 and first.parameters > 0


@pytest.mark.parametrize("service", ["contribution", "gan"])
def test_the_model_cache(caches, models, service):
    cache, content = caches[service], get(caches["contribution"], models[1])
    cache.PruneModels(models_pb2.PruneModelsRequest())
    request = models_pb2.ListMissingModelsRequest(sha256=[models[1], ABSENT])
    assert cache.ListMissingModels(request).sha256 == [models[1], ABSENT]
    assert get(cache, put(cache, content)) == content
    assert cache.ListMissingModels(request).sha256 == [ABSENT]
    with kit.fails("NOT_FOUND"):
        get(cache, ABSENT)
    with kit.fails("INVALID_ARGUMENT", "SHA-256"):
        get(cache, "../schema.json")
    with kit.fails("INVALID_ARGUMENT", "SHA-256"):
        cache.ListMissingModels(models_pb2.ListMissingModelsRequest(sha256=["x"]))
    with kit.fails("DATA_LOSS"):
        put(cache, content, ABSENT)
    with kit.fails("INVALID_ARGUMENT", "lacks the tensor"):
        put(cache, serialise({"other": np.zeros(1)}))
    with kit.fails("INVALID_ARGUMENT", "too many"):
        put(cache, content * 3)
    with kit.fails("INVALID_ARGUMENT", "header"):
        cache.PutModel(iter([]))


def test_screening_tells_work_from_none(scorer, models):
    start, trained = models
    request = wire.ScreenRequest(start_model=start, submissions=submissions(a=trained, b=start))
    faults = [finding.fault for finding in scorer.Screen(request).findings]
    assert faults == [wire.FAULT_NONE, wire.FAULT_UNCHANGED]
    with kit.fails("NOT_FOUND"):
        scorer.Screen(wire.ScreenRequest(start_model=start, submissions=submissions(a=ABSENT)))
    request.submissions[0].label_counts.append(1)
    with kit.fails("INVALID_ARGUMENT", "label counts"):
        scorer.Screen(request)


def test_the_gan_trains_and_serves_samples_by_class(centre, caches, models):
    gan = gan_pb2_grpc.GanServiceStub(centre.channel("gan"))
    with kit.fails("NOT_FOUND"):
        list(gan.Train(gan_pb2.TrainRequest(exam=gan_pb2.ExamOrder(joint_model=ABSENT))))
    joint = put(caches["gan"], get(caches["contribution"], models[1]))
    order = gan_pb2.ExamOrder(joint_model=joint, seed=9)
    with kit.fails("NOT_FOUND"):
        list(gan.GetSamples(gan_pb2.GetSamplesRequest(class_name="good", exam=order)))
    *_, last = gan.Train(gan_pb2.TrainRequest(exam=order))
    assert last.progress.step == 30 and last.progress.sample_counts[0] >= 2
    (batch,) = gan.GetSamples(gan_pb2.GetSamplesRequest(class_name="good", count=2))
    assert tuple(batch.shape) == (2, *centre.folder.schema().sample_shape)
    assert np.isfinite(np.frombuffer(batch.data, batch.dtype).reshape(batch.shape)).all()
    with kit.fails("INVALID_ARGUMENT", "no class"):
        list(gan.GetSamples(gan_pb2.GetSamplesRequest(class_name="absent")))


def test_scoring_gives_the_weight_to_the_site_that_trained(scorer, models):
    start, trained = models
    order = gan_pb2.ExamOrder(joint_model=trained, seed=2)
    *_, last = scorer.PrepareExam(wire.PrepareExamRequest(exam=order))
    assert len(last.progress.sample_counts) == 3
    entries = submissions(a=trained, b=start)
    scores = scorer.Score(wire.ScoreRequest(exam=order, audit_start=start, submissions=entries))
    assert [site.weight for site in scores.sites] == [1, 0]
    assert len(scores.sites[0].classes) == 3
    with kit.fails("INVALID_ARGUMENT", "audit_start"):
        scorer.Score(wire.ScoreRequest(exam=order, submissions=entries))
    with kit.fails("NOT_FOUND"):
        list(scorer.PrepareExam(wire.PrepareExamRequest(exam={"joint_model": ABSENT})))


def test_measuring(scorer, models):
    before, after = (scorer.Measure(wire.MeasureRequest(model=m)).measurement for m in models)
    assert after.balanced_accuracy > before.balanced_accuracy
    with kit.fails("NOT_FOUND"):
        scorer.Measure(wire.MeasureRequest(model=ABSENT))
    lopsided = wire.MeasureRequest(model=models[0], class_shares=[1, 1e-9, 1e-9])
    assert list(scorer.Measure(lopsided).measurement.class_accuracy.values()).count(0) == 2
    with kit.fails("INVALID_ARGUMENT", "3 class shares"):
        scorer.Measure(wire.MeasureRequest(model=models[0], class_shares=[1, 0, 0]))


def test_an_exam_without_the_gan_service_is_unavailable(new_centre):
    centre = new_centre().start("contribution")
    scorer = contribution_pb2_grpc.ContributionServiceStub(centre.channel("contribution"))
    order = gan_pb2.ExamOrder(joint_model=scorer.DrawModel(wire.DrawModelRequest()).sha256)
    with kit.fails("UNAVAILABLE"):
        list(scorer.PrepareExam(wire.PrepareExamRequest(exam=order)))
