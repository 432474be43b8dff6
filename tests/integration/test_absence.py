"""Sites that are slow or gone, and services that are down."""

import json
import re
import threading
import time
from unittest.mock import patch

import pytest

from coordinator.reporting.site_states import moment
from fedcore.messages.tasks import Claim
from fedcore.system.background import in_background
from participant.client import Participant
from participant.connection import open_connection
from participant.limits import Limits
from tests.integration import kit
from tests.integration.test_rounds import FEDAVG, committed, joined


def test_a_round_goes_on_without_an_offline_site_whose_late_upload_is_stale(new_centre):
    settings = FEDAVG | {"training.offline_seconds": 1, "training.rounds": 3}
    centre = new_centre(settings).start("coordinator", "contribution")
    north, south, gone = joined(centre, "north", "south", "gone")
    task = gone.news().task
    model = gone.download(task)
    for site in (north, south):
        site.play()
    assert committed(centre, 1)[0] == ["north", "south"]
    assert "offline" in centre.report().rounds[0].refused["gone"]
    # With no uploads at all, the next round waits, and says for what.
    kit.eventually(lambda: "2 more uploads" in centre.status().waiting_for)
    kit.eventually(lambda: len(centre.status().silent_since) == 3)
    status = centre.command("status", "fed")
    assert "waiting for gone (silent), north (silent), south (silent), 2 more uploads" in status
    assert "there is no deadline" in status and status.count("silent since 20") == 3
    with kit.fails("FAILED_PRECONDITION", "stale"):
        gone.upload(task, model)
    gone.play()
    north.play()
    assert committed(centre, 2)[1] == ["gone", "north"]
    assert "excluded" not in centre.command("sites", "list", "fed")


def test_the_deadline_ends_the_wait_for_a_site_that_is_alive(new_centre):
    settings = FEDAVG | {"training.deadline_seconds": 0.5, "training.rounds": 1}
    centre = new_centre(settings).start("coordinator", "contribution")
    north, south, _ = joined(centre, "north", "south", "slow")
    north.play()
    south.play()
    assert committed(centre, 1) == [["north", "south"]]
    assert "deadline" in centre.report().rounds[0].refused["slow"]


def test_the_status_marks_every_site_and_says_when_a_dead_one_is_dropped(new_centre):
    names = [f"p{n}" for n in range(1, 12)]
    centre = new_centre(FEDAVG).start("coordinator", "contribution")
    before = time.time()
    *alive, dead = joined(centre, *names)
    kit.eventually(lambda: centre.status().deadline)
    centre.invite("late")
    shown = centre.command("status", "fed")
    assert f"waiting for {', '.join(names)}\n" in shown and shown.count(" working ") == 11
    assert "does not wait for a site that has been silent for 5 minutes" in shown
    for site in alive:
        site.play()
    dead.news()
    with patch("coordinator.members.presence.SILENT_SECONDS", 0):
        kit.eventually(lambda: centre.status().deadline < time.time() + 3600)
        status = centre.status()
        assert before < status.silent_since["p11"] < time.time()
        assert status.deadline == pytest.approx(status.silent_since["p11"] + 300, abs=1)
        shown = centre.command("status", "fed")
    assert f"the round goes on without them at {moment(status.deadline)}" in shown
    assert re.search(f"p11 +silent since {moment(status.silent_since['p11'])}", shown)
    kit.eventually(lambda: not centre.status().silent_since)
    states = json.loads(centre.command("status", "fed", "--json"))["sites"]
    assert [(site["name"], site["state"]) for site in states] == [
        ("late", "invited"),
        *((name, "joined") for name in names[:-1]),
        ("p11", "working"),
    ]


def test_heartbeats_keep_a_round_waiting_for_long_training(new_centre):
    settings = FEDAVG | {"training.offline_seconds": 2, "training.rounds": 1}
    centre = new_centre(settings).start("coordinator", "contribution")
    centre.invite("slow")
    others_are_done = threading.Event()

    class Slow:
        def claim(self):
            return Claim(samples=3, label_counts=[1, 1, 1])

        def perform(self, task, start):
            others_are_done.wait()
            time.sleep(3)
            return start

    with open_connection(centre.root / "slow.invite") as connection:
        slow = in_background(Participant(connection, lambda terms: Slow(), Limits()).take_part)
        for site in joined(centre, "north", "south"):
            site.play()
        others_are_done.set()
        slow.result(kit.PATIENCE)
    assert committed(centre, 1) == [["north", "slow", "south"]]


def test_the_run_waits_for_a_service_that_is_down_and_names_it(new_centre):
    centre = new_centre({"training.rounds": 1, "training.epochs": 0}).start("coordinator")
    sites = joined(centre, "north", "south")
    kit.eventually(lambda: centre.status().waiting_for == ["the contribution service"])
    centre.start("contribution")
    for site in sites + sites:
        site.play()
    kit.eventually(lambda: centre.status().waiting_for == ["the GAN service"])
    assert not centre.report().rounds
    centre.start("gan")
    assert committed(centre, 1) == [["north", "south"]]
    assert not centre.status().waiting_for
