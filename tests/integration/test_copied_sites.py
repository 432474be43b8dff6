"""Two processes with one site's key, and one process after another."""

import json
import shutil
from contextlib import ExitStack

import pytest

from fedcore.errors import Refused
from fedcore.messages.tasks import Claim
from fedcore.stubs import coordinator_pb2 as wire
from participant.connection import open_connection
from tests.integration import kit
from tests.integration.test_enrolment import sites
from tests.integration.test_rounds import FEDAVG, committed, joined


def test_a_restart_takes_over_and_a_copy_is_refused(new_centre):
    settings = FEDAVG | {"training.rounds": 1, "training.offline_seconds": 4}
    centre = new_centre(settings).start("coordinator", "contribution")
    centre.invite("north")
    (south,) = centre.puppets("south")
    with ExitStack() as held:

        def join(log, *options):
            command = [*kit.FEDMERIT, "join", "north.invite", "--threads=1", *options]
            process = held.enter_context(kit.started(command, centre.root, log))
            kit.prints(process, "Joined")
            return process

        killed = join("killed.log", "--data=north.csv")
        killed.kill()
        killed.wait()
        first = join("first.log", "--data=north.csv")
        assert sites(centre)["north"]["reason"] == ""
        shutil.copytree(centre.root / "north.site", centre.root / "copy.site")
        copy = join("copy.log", "--data=south.csv", "--state=copy.site")
        assert copy.wait(kit.PATIENCE) == 3
        assert "north is already running elsewhere" in copy.output()
        south.join().play()
        kit.succeeds(first)
    assert "Another participant joined" in first.output()
    assert committed(centre, 1) == [["north", "south"]]
    assert centre.report().sites[0].samples_claimed == 200
    assert "A second participant with its key was refused" in centre.command("sites", "list", "fed")
    assert "model" not in (centre.root / "copy.site/sent.jsonl").read_text()


def test_a_late_call_of_a_dead_process_shuts_nobody_out(centre):
    (site,) = joined(centre, "restarted")
    claim = wire.Claim(samples=3, label_counts=[1, 1, 1])
    for process in ("dead", "new"):
        site.stub.Join(wire.JoinRequest(claim=claim, process=process))
    for call, request in [
        (site.stub.Heartbeat, wire.HeartbeatRequest(process="dead")),
        (site.stub.NextTask, wire.NextTaskRequest(process="dead")),
        (site.stub.DeclineTask, wire.DeclineTaskRequest(process="dead")),
        (site.stub.UploadModel, iter([wire.UploadModelRequest(process="dead")])),
    ]:
        with kit.fails("ABORTED"):
            call(request)
    for process in ("new", ""):
        site.stub.Heartbeat(wire.HeartbeatRequest(process=process))
    assert sites(centre)["restarted"]["reason"] == ""


def test_a_copy_is_refused_while_the_first_only_trains(centre, caplog):
    centre.invite("busy")
    claim = Claim(samples=3, label_counts=[1, 1, 1])
    with open_connection(centre.root / "busy.invite") as first:
        first.certify()
        first.join(claim)
        with open_connection(centre.root / "busy.invite") as copy:
            copy.join(claim.model_copy(update={"samples": 9}))
            with first.heartbeat():
                kit.eventually(lambda: "busy: A second participant" in caplog.text)
            with pytest.raises(Refused, match="already running elsewhere"):
                copy.join(claim)
    assert sites(centre)["busy"]["samples_claimed"] == 3
    centre.puppets("busy")
    assert "second" not in json.dumps(sites(centre)["busy"])
