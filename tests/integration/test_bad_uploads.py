"""Each bad upload gets its own status, and none reaches the joint model."""

import queue

import grpc
import numpy as np
import pytest
import safetensors.numpy

from fedcore.rpc.guard import MOST_OPEN_CALLS
from fedcore.stubs import coordinator_pb2 as wire
from tests.integration import kit
from tests.integration.test_rounds import FEDAVG, committed, joined


def with_tensor(change):
    def spoil(model):
        tensors = safetensors.numpy.load(model)
        change(tensors, min(tensors))
        return safetensors.numpy.save(tensors)

    return spoil


SPOILED = {
    "NaN": with_tensor(lambda model, name: model[name].put(0, np.nan)),
    "infinity": with_tensor(lambda model, name: model[name].put(0, -np.inf)),
    "lacks the tensor": with_tensor(lambda model, name: model.pop(name)),
    "unknown tensor": with_tensor(lambda model, name: model.update(extra=np.ones(1))),
    "is F32 [1,": with_tensor(lambda model, name: model.update({name: model[name][None]})),
    "is I32": with_tensor(lambda model, name: model.update({name: model[name].astype("i4")})),
    "not a safetensors": lambda model: model[:8] + b"[" + model[9:],
    "header is too long": lambda model: b"\xff" * 8 + model[8:],
}


@pytest.fixture
def running(new_centre):
    centre = new_centre(FEDAVG | {"training.rounds": 20}).start("coordinator", "contribution")
    return centre, *joined(centre, "north", "south")


def test_a_wrong_model_costs_its_round_and_leaves_no_trace(new_centre):
    centre = new_centre(FEDAVG | {"training.rounds": 20}).start("coordinator", "contribution")
    east, north, south = joined(centre, "east", "north", "south")
    first = north.news().task.start_model
    for words, spoil in SPOILED.items():
        task = south.news().task
        assert task.start_model == first
        with kit.fails("INVALID_ARGUMENT", words):
            south.upload(task, spoil(south.download(task)))
        east.play()
        north.play()
    assert committed(centre, len(SPOILED)) == [["east", "north"]] * len(SPOILED)
    assert north.news().task.start_model == first
    assert [path.stem for path in centre.folder.models.iterdir()] == [first]


def test_a_broken_stream_can_be_sent_again_and_a_repeat_counts_once(running):
    centre, north, south = running
    task = south.news().task
    model = south.download(task)

    def send(change):
        change(messages := kit.upload_messages(task, model))
        south.stub.UploadModel(iter(messages))

    for code, words, change in [
        ("DATA_LOSS", "ended after 0", lambda sent: sent.pop()),
        ("DATA_LOSS", "CRC-32", lambda sent: setattr(sent[1].chunk, "crc32", 1)),
        ("DATA_LOSS", "SHA-256", lambda sent: setattr(sent[0].header, "sha256", "0" * 64)),
        ("DATA_LOSS", "resumes at byte", lambda sent: setattr(sent[0].header, "offset", 9)),
        ("INVALID_ARGUMENT", "too many", lambda sent: setattr(sent[0].header, "size", 2**63)),
        (
            "INVALID_ARGUMENT",
            "past the size",
            lambda sent: setattr(sent[0].header, "offset", 2**63),
        ),
        ("INVALID_ARGUMENT", "needs a header", lambda sent: sent[0].ClearField("header")),
        (
            "INVALID_ARGUMENT",
            "64 lower-case",
            lambda sent: setattr(sent[0].header, "sha256", "../x"),
        ),
        ("FAILED_PRECONDITION", "not open", lambda sent: setattr(sent[0].task, "round", 2)),
    ]:
        with kit.fails(code, words):
            send(change)
    south.upload(task, model)
    south.upload(task, model)
    with kit.fails("ALREADY_EXISTS", "already answered"):
        south.upload(task, model + b" ")
    north.play()
    assert committed(centre, 1) == [["north", "south"]]
    assert dict(centre.report().rounds[0].weights) == {"north": 0.5, "south": 0.5}

    task = south.news().task
    with kit.fails("INVALID_ARGUMENT", "longer than"):
        send(lambda sent: sent.append(sent[1]))


def test_absurd_counts_and_malformed_messages_are_refused(running):
    _, north, _ = running
    for samples, counts in [(2**64 - 5, [1] * 3), (0, [1] * 3), (9, [2**64 - 1] * 3), (9, [0] * 3)]:
        with kit.fails("INVALID_ARGUMENT"):
            north.join(samples, counts)
    with kit.fails("INVALID_ARGUMENT", "data_mark"):
        north.join(data_mark="rows 1 to 9")
    with kit.fails("INVALID_ARGUMENT", "not protobuf"):
        north.channel.unary_unary("/fedmerit.v1.CoordinatorService/Join")(b"\xff\xff")


def test_one_sites_stalled_calls_hold_few_threads_and_starve_nobody(new_centre):
    settings = FEDAVG | {"training.offline_seconds": 1, "training.rounds": 1}
    centre = new_centre(settings).start("coordinator", "contribution")
    north, south, hog = joined(centre, "north", "south", "hog")
    never = queue.SimpleQueue()
    calls = [
        hog.channel.stream_unary(f"/fedmerit.v1.CoordinatorService/{name}").future(
            iter(never.get, None)
        )
        for name in ["UploadModel", "Join"] * 20
    ]
    kit.eventually(lambda: sum(not call.done() for call in calls) == MOST_OPEN_CALLS)
    assert {call.code() for call in calls if call.done()} == {grpc.StatusCode.RESOURCE_EXHAUSTED}
    north.play()
    south.play()
    assert committed(centre, 1) == [["north", "south"]]
    for call in calls:
        call.cancel()
        never.put(None)
    kit.eventually(lambda: not hog.stub.Heartbeat.future(wire.HeartbeatRequest()).exception())
