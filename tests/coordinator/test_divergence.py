"""Sites on paper that say that their training diverged."""

import pytest

from coordinator.store.run_store import RunStore
from fedcore.errors import FedmeritError
from fedmerit.launch.prepare import save_settings
from tests.coordinator.paper_run import SIZES, new_run, play, work


def play_with(folder, diverges):
    queues = []

    def perform(site, task, start):
        if task.id.kind == "train" and diverges(site, task):
            return queues[0].decline(site, task.id, "diverged")
        return work(site, task, start)

    return play(folder, before=lambda centre: queues.append(centre.task_queue), perform=perform)


def set_rate(folder, rate):
    settings = folder.settings()
    training = settings.training.model_copy(update={"learning_rate": rate})
    save_settings(folder, settings.model_copy(update={"training": training}))


@pytest.mark.parametrize("rule", ["audited", "basic", "none"])
def test_a_round_that_diverges_leaves_no_trace_and_is_played_again(tmp_path, rule):
    folder = new_run(tmp_path / "stopped", rule=rule)

    def diverges(site, task):
        return site in ("north", "south") and task.id.round == 2 and task.recipe.learning_rate > 0.1

    set_rate(folder, 1)
    with pytest.raises(FedmeritError, match=r"round 2 at 2 of 4 .*training\.learning_rate = 1 "):
        play_with(folder, diverges)
    with RunStore.snapshot(folder.database) as store:
        assert [event.number for event in store.events() if event.kind == "round"] == [1]
    set_rate(folder, 0.01)
    resumed, plain = play_with(folder, diverges), play(new_run(tmp_path / "plain", rule=rule))
    assert (resumed.model.sha256, resumed.sites) == (plain.model.sha256, plain.sites)


def test_one_site_stops_no_run_and_is_not_punished(tmp_path, monkeypatch):
    monkeypatch.setitem(SIZES, "south", 5000)
    folder = new_run(tmp_path, length=8, rule="audited")
    report = play_with(folder, lambda site, task: site == "south")
    (south,) = [site for site in report.sites if site.name == "south"]
    assert (len(report.rounds), south.status, south.rounds_accepted) == (8, "active", 0)


def test_a_run_of_two_does_not_end_with_the_model_that_it_began_with(tmp_path, monkeypatch):
    for site in ("idle", "<script>"):
        monkeypatch.delitem(SIZES, site)
    with pytest.raises(FedmeritError, match="round 4 at 1 of 2 sites"):
        play_with(new_run(tmp_path), lambda site, task: site == "south")


def test_a_round_under_way_keeps_the_rate_that_it_began_with(tmp_path):
    folder, rates = new_run(tmp_path), {}

    def crash(site, task):
        if site == "south":
            raise KeyboardInterrupt

    set_rate(folder, 0.1)
    with pytest.raises(KeyboardInterrupt):
        play_with(folder, crash)
    set_rate(folder, 0.01)
    play_with(folder, lambda site, task: rates.update({task.id.round: task.recipe.learning_rate}))
    assert rates == {1: 0.1, 2: 0.01, 3: 0.01, 4: 0.01}
