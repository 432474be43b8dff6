import numpy as np
import pytest

from coordinator.rounds.class_shares import class_shares
from coordinator.rounds.momentum import with_momentum
from coordinator.store.records import SampleCount
from coordinator.store.run_store import RunStore
from fedcore.messages.tasks import Claim
from fedcore.messages.valuation import SiteWorth
from fedcore.models.tensors import read_tensors
from fedmerit.launch.prepare import save_settings
from tests.coordinator.paper_run import new_run, play, work


def run_with_momentum(root, rounds=4):
    settings = (folder := new_run(root, rounds)).settings()
    training = settings.training.model_copy(update={"server_momentum": 0.5})
    save_settings(folder, settings.model_copy(update={"training": training}))
    return folder


def stopped_in_round_3(root):
    def perform(site, task, start):
        if (site, task.id.round) == ("south", 3):
            raise KeyboardInterrupt
        return work(site, task, start)

    with pytest.raises(KeyboardInterrupt):
        play(folder := run_with_momentum(root), perform=perform)
    return folder


def test_the_joint_model_follows_nesterovs_rule(tmp_path):
    starts = {}

    def perform(site, task, start):
        if task.id.kind == "train":
            starts[task.id.round] = start["w"].copy()
        return {"w": start["w"] + np.float32(1)}

    play(folder := run_with_momentum(tmp_path), perform=perform)
    path = np.array([*starts.values(), read_tensors(folder.model_file)["w"]])
    # The velocity is 1, 1.5, 1.75 and 1.875, and each step is 1 plus half of it.
    assert np.diff(path[:, 0]) == pytest.approx([1.5, 1.75, 1.875, 1.9375], abs=1e-5)


def test_a_resumed_run_keeps_its_momentum(tmp_path):
    whole = play(run_with_momentum(tmp_path / "whole"))
    assert play(stopped_in_round_3(tmp_path / "stopped")).model.sha256 == whole.model.sha256


def test_a_run_goes_on_if_its_momentum_is_lost(tmp_path, caplog):
    folder = stopped_in_round_3(tmp_path)
    with RunStore.snapshot(folder.database) as store:
        (folder.models / f"{store.latest_round().previous_mean}.safetensors").unlink()
    assert len(play(folder).rounds) == 4
    assert "damaged or missing" in caplog.text


def test_statistics_and_counters_are_not_carried_on():
    names = ("w", "norm.running_var", "norm.running_mean")
    mean = {name: np.float16([1]) for name in names} | {"steps": np.array(1)}
    model = with_momentum(mean, {name: 9 * value for name, value in mean.items()}, 0.5)
    assert {name: value.item() for name, value in model.items()} == dict.fromkeys(mean, 1) | {
        "w": -3
    }
    assert model["w"].dtype == np.float16


def test_class_shares_follow_what_the_sites_are_worth():
    counts = {
        "honest": SampleCount(claim=Claim(samples=98, label_counts=[98, 0]), credited=98),
        "junk": SampleCount(claim=Claim(samples=9000, label_counts=[0, 9000]), credited=9000),
    }
    worths = {"junk": SiteWorth(site="junk", effective_samples=0)}
    assert class_shares(counts, worths, []) == pytest.approx([0.99, 0.01])
