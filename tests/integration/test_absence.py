"""Sites that are slow or gone, and services that are down."""

import threading
import time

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
    status = centre.command("status", "fed")
    assert "waiting for gone, north, south, 2 more uploads" in status and "offline" in status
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
    assert centre.status().deadline > 0
    south.play()
    assert committed(centre, 1) == [["north", "south"]]
    assert "deadline" in centre.report().rounds[0].refused["slow"]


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
