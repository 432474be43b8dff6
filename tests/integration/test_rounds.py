"""CoordinatorService and OperatorService during a run, with sites played by hand."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.numpy

from coordinator.store.run_store import RunStore
from fedcore.errors import InvalidInput
from fedcore.messages.tasks import Claim
from fedcore.stubs import coordinator_pb2 as wire
from fedcore.stubs import operator_pb2
from participant.client import Participant
from participant.connection import open_connection
from participant.limits import Limits
from tests.integration import kit

FEDAVG = {"scoring.rule": "none"}


def joined(centre, *names):
    return [puppet.join() for puppet in centre.puppets(*names)]


def committed(centre, rounds):
    kit.eventually(lambda: len(centre.report().rounds) >= rounds)
    return [sorted(entry.weights) for entry in centre.report().rounds]


def test_a_run_from_joining_to_the_final_model(new_centre):
    centre = new_centre(FEDAVG).start("coordinator", "contribution")
    north, south = centre.puppets("north", "south")
    terms = north.stub.GetFederation(wire.GetFederationRequest())
    assert list(terms.data_schema.classes) == ["good", "ordinary", "premium"]
    with kit.fails("FAILED_PRECONDITION", "Join before"):
        north.news()
    with kit.fails("INVALID_ARGUMENT", "3 label counts"):
        north.join(label_counts=[90])
    north.join(samples=300)
    kit.eventually(lambda: centre.status().waiting_for == ["south"])
    centre.command("sites", "agree", "fed", "north", 270)
    south.join()

    news = north.news()
    task, model = news.task, north.download(news.task)
    assert (news.cohort, hashlib.sha256(model).hexdigest()) == (2, task.start_model)
    assert task.seed != centre.folder.settings().training.random_seed
    with kit.fails("DATA_LOSS"):
        north.upload(task, model, "0" * 64)
    with kit.fails("FAILED_PRECONDITION", "final model"):
        list(north.stub.DownloadFinalModel(wire.DownloadFinalModelRequest()))
    own = safetensors.numpy.save({n: t + 1 for n, t in safetensors.numpy.load(model).items()})
    north.upload(task, own)
    north.upload(task, own)
    spooled = centre.folder.models / f"{hashlib.sha256(own).hexdigest()}.safetensors"
    assert spooled.exists()
    with kit.fails("ALREADY_EXISTS", "not open"):
        north.download(task)
    south.play()

    north.play()
    assert not spooled.exists()
    with kit.fails("INVALID_ARGUMENT", "safetensors"):
        south.upload(south.news().task, b"not a model")
    updates = list(centre.operator.WatchStatus(operator_pb2.WatchStatusRequest()))
    first, second = (entry for update in updates for entry in update.committed)
    assert dict(first.weights) == pytest.approx({"north": 0.75, "south": 0.25})
    assert (list(second.refused), dict(second.weights)) == (["south"], {})
    assert north.news().finished
    result = south.stub.GetResult(wire.GetResultRequest())
    assert (result.site.name, result.site.rounds_accepted) == ("south", 1)
    stream = south.stub.DownloadFinalModel(wire.DownloadFinalModelRequest())
    assert b"".join(part.chunk.data for part in stream) == centre.folder.model_file.read_bytes()


@pytest.mark.parametrize("how", ["exclude", "revoke", "leave"])
def test_a_site_that_goes_with_an_open_task_does_not_hang_the_round(new_centre, how):
    centre = new_centre(FEDAVG).start("coordinator", "contribution")
    east, north, south = joined(centre, "east", "north", "south")
    east.play()
    north.play()
    task = south.news().task
    if how == "leave":
        south.stub.Leave(wire.LeaveRequest())
    else:
        centre.command("sites", how, "fed", "south")
    with kit.fails("FAILED_PRECONDITION" if how == "leave" else "PERMISSION_DENIED"):
        south.download(task)
    with kit.fails("PERMISSION_DENIED"):
        south.news()
    east.play()
    north.play()
    assert committed(centre, 2) == [["east", "north"]] * 2
    kit.eventually(lambda: north.news().finished)
    with kit.fails("FAILED_PRECONDITION" if how == "leave" else "PERMISSION_DENIED"):
        list(south.stub.DownloadFinalModel(wire.DownloadFinalModelRequest()))


def test_revoking_ends_a_waiting_call_and_discards_the_upload(new_centre):
    centre = new_centre(FEDAVG).start("coordinator", "contribution")
    east, north, south = joined(centre, "east", "north", "south")
    south.play()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(south.news)
        centre.command("sites", "revoke", "fed", "south")
        with kit.fails("PERMISSION_DENIED", "revoked"):
            waiting.result()
    east.play()
    north.play()
    assert committed(centre, 1) == [["east", "north"]]


def test_a_late_site_takes_part_from_the_next_round(new_centre):
    centre = new_centre(FEDAVG | {"training.min_sites": 1}).start("coordinator", "contribution")
    north, late = centre.puppets("north", "late")
    north.join().news()
    late.join()
    north.play()
    assert late.play().id.round == 2
    north.play()
    assert committed(centre, 2) == [["north"], ["late", "north"]]


def test_declining_costs_the_task_and_an_empty_federation_waits(new_centre):
    centre = new_centre(FEDAVG | {"training.rounds": 3}).start("coordinator", "contribution")
    north, south = joined(centre, "north", "south")
    task = south.news().task
    with kit.fails("INVALID_ARGUMENT", "reason"):
        south.stub.DeclineTask(wire.DeclineTaskRequest(task=task.id))
    request = wire.DeclineTaskRequest(task=task.id, reason=wire.DECLINE_REASON_COHORT)
    south.stub.DeclineTask(request)
    with kit.fails("ALREADY_EXISTS"):
        south.stub.DeclineTask(request)
    north.play()
    north.news()
    assert "too few sites" in centre.report().rounds[0].refused["south"]
    for site in (north, south):
        site.stub.Leave(wire.LeaveRequest())
    kit.eventually(lambda: centre.status().waiting_for == ["2 more sites"])
    north.join()
    kit.eventually(lambda: centre.status().waiting_for == ["1 more site"])
    assert south.join().play().id.round == 3


def test_only_a_cheat_forfeits_and_reinstating_forgives_it(new_centre):
    settings = {"training.rounds": 3, "scoring.rounds": [1], "scoring.samples_per_class": 0}
    centre = new_centre(settings).start("coordinator", "contribution")
    idle, paused = joined(centre, "idle", "paused")
    paused.news()
    centre.command("sites", "exclude", "fed", "paused")
    idle.play()
    assert idle.play().id.kind == wire.TASK_KIND_AUDIT
    kit.eventually(lambda: centre.status().waiting_for == ["2 more sites"])
    store = RunStore(centre.folder.database)
    assert {name: m.forfeited for name, m in store.members().items()} == {
        "idle": True,
        "paused": False,
    }
    centre.command("sites", "reinstate", "fed", "idle")
    member = store.members()["idle"]
    store.close()
    assert (member.forfeited, member.answerable_from) == (False, 2)
    idle.join()
    (late,) = joined(centre, "late")
    assert [site.play().id.round for site in (idle, late)] == [2, 2]
    assert idle.news().task.id.round == 3
    status = json.loads(centre.command("status", "fed", "--json"))
    assert [site["status"] for site in status["sites"]] == ["active", "active", "excluded"]


def test_a_real_participant_keeps_to_its_limits_and_can_leave(new_centre):
    settings = FEDAVG | {"training.min_sites": 1}
    centre = new_centre(settings).start("coordinator", "contribution")
    centre.invite("north")
    join = ["join", "north.invite", "--data=north.csv"]
    centre.command(*join, "--min-cohort=2")
    assert all("too few sites" in entry.refused["north"] for entry in centre.report().rounds)
    sent = (centre.root / "north.site/sent.jsonl").read_text().splitlines()
    assert [json.loads(line)["what"] for line in sent] == ["counts", "proposal", "counts"]
    with (
        open_connection(centre.root / "north.invite") as connection,
        pytest.raises(InvalidInput, match="larger"),
    ):
        participant = Participant(connection, lambda terms: Idle(), Limits(max_model_bytes=1000))
        participant.take_part()
        participant.fetch_result()
    centre.command("leave", "north.invite")
    assert "left" in centre.command("sites", "list", "fed")


class Idle:
    def claim(self):
        return Claim(samples=3, label_counts=[1, 1, 1])
