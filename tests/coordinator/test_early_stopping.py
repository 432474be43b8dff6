"""A run on paper whose holdouts say that the model gets worse after a given round."""

from contextlib import suppress

import numpy as np
import pytest

from benchmarks.resilience.federations import outcome
from coordinator.holdouts.evaluation import receive_sums
from coordinator.holdouts.gains import Gains
from coordinator.reporting.overview import read_overview
from coordinator.store.run_store import RunStore
from fedcore.errors import InvalidInput, NotFound, OutOfTurn
from fedcore.evaluation.sums import sum_up
from fedcore.holdout.comparison import gain_of
from fedcore.models.model_file import unpack_model
from fedcore.models.tensors import file_pieces
from fedcore.settings.training import TrainingSettings
from fedcore.system.files import sha256_of
from fedmerit.launch.prepare import save_settings
from tests.coordinator import paper_run
from tests.coordinator.test_round_machine import Crash, crashing

BEST = 3
HONEST = ("north", "south", "<script>")


def new_run(root, **training):
    folder = paper_run.new_run(root, 12, every=None)
    change(folder, holdout=0.4, **training)
    return folder


def change(folder, **training):
    settings = folder.settings()
    training = settings.training.model_copy(update=training)
    save_settings(folder, settings.model_copy(update={"training": training}))


def answers(count, errors):
    labels = np.arange(count) % 2
    sure = 0.9 - errors / 10
    second = np.where((labels == 1) != (np.arange(count) < errors * count), sure, 1 - sure)
    return np.stack([1 - second, second], axis=1), labels


def peaking(number):
    return min(0.1 + 0.05 * abs(number - BEST), 0.5)


def play(
    folder,
    before=lambda coordinator: None,
    honest=peaking,
    lie=peaking,
    without=(),
    skips=lambda coordinator, site, task: False,
):
    """The site "idle" trains like the others here, and reports its errors by `lie`."""
    run = []

    def join(coordinator):
        run.append(coordinator)
        for site, size in paper_run.SIZES.items():
            held = {"holdout_samples": 0 if site in without else size * 2 // 5}
            paper_run.join(coordinator, site, paper_run.claim_of(site).model_copy(update=held))
        before(coordinator)

    def perform(site, task, start):
        if skips(run[0], site, task.id):
            return None
        if task.id.kind != "evaluate":
            return paper_run.work(site.upper(), task, start)
        coordinator, errors = run[0], (honest if site in HONEST else lie)(task.id.round)
        member = coordinator.store.member(site)
        sums = sum_up(*answers(member.claim.holdout_samples if errors >= 0 else 999, errors))
        with suppress(InvalidInput):
            receive_sums(coordinator.task_queue, coordinator.federation, member, task.id, sums)

    return paper_run.play(folder, before=join, perform=perform)


def model_of(folder, number):
    with RunStore.snapshot(folder.database) as store:
        return store.committed_round(number).model


def final_model(folder):
    return sha256_of(file_pieces(unpack_model(folder.model_file)[0]))


@pytest.mark.parametrize(
    ("given", "patience"), [({}, 10), ({"rounds": 100}, 0), ({"rounds": 100, "patience": 4}, 4)]
)
def test_rounds_that_are_named_are_all_played_unless_patience_is_too(given, patience):
    assert TrainingSettings(**given).patience == patience


def test_the_best_round_is_kept_and_pay_is_as_without_holdouts(tmp_path):
    folder = new_run(tmp_path / "with")
    report, plain = play(folder), play(new_run(tmp_path / "without"), without=paper_run.SIZES)
    assert (len(report.rounds), report.model.round, plain.model.round) == (12, BEST, 12)
    assert final_model(folder) == model_of(folder, BEST)
    assert report.model.figures.accuracy == pytest.approx(0.9)
    assert (report.model.measured_on, report.model.figures.samples) == ("holdouts", 320)
    assert report.sites == plain.sites


def test_a_run_that_stops_early_is_audited_paid_and_can_go_on(tmp_path):
    folder = new_run(tmp_path, patience=4)
    report = play(folder)
    assert [entry.round for entry in report.rounds if entry.scored] == [3, 7]
    assert all(site.rounds_accepted == 7 and not site.held for site in report.sites)
    assert report.model.sha256 and "stopped early, after 7 of 12" in report.notes[0]
    assert read_overview(folder, full=False).is_finished
    assert play(folder) == report
    change(folder, rounds=30)
    assert not read_overview(folder, full=False).is_finished
    assert len(play(folder).rounds) == 11
    change(folder, patience=0)
    longer = play(folder, honest=lambda number: 0.05)
    assert (len(longer.rounds), longer.model.round) == (30, 30)
    assert final_model(folder) == model_of(folder, 30)


def test_a_crash_at_any_step_changes_neither_the_stop_nor_the_model(tmp_path):
    expected = outcome(play(new_run(tmp_path / "whole", patience=2)))
    folder = new_run(tmp_path / "crashing", patience=2)
    for attempt in range(40):
        with suppress(Crash):
            play(folder, crashing(3 + attempt % 3, committed=attempt % 2))
    assert folder.report_file.exists()
    assert outcome(report := play(folder)) == expected
    assert (len(report.rounds), report.model.round) == (5, BEST)


@pytest.mark.parametrize(
    "lie",
    [lambda number: float(number != 1), lambda number: 1 - number / 12, lambda number: -1],
    ids=["first is best", "last is best", "too many samples"],
)
def test_one_liar_steers_neither_the_choice_nor_the_stop(tmp_path, lie):
    report = play(new_run(tmp_path / "peaks", patience=4), lie=lie)
    assert (len(report.rounds), report.model.round) == (7, BEST)
    improving = play(
        new_run(tmp_path / "improves", patience=4), honest=lambda n: 0.4 - n / 40, lie=lie
    )
    assert (len(improving.rounds), improving.model.round) == (12, 12)


def test_label_counts_that_an_audit_disproves_leave_the_shares_and_the_choice(
    tmp_path, monkeypatch
):
    def doubting(scorer, scoring, score=paper_run.PaperScorer.score):
        scores = score(scorer, scoring)
        sites = [
            one.model_copy(update={"shares_doubted": one.finding.site == "idle"})
            for one in scores.sites
        ]
        return scores.model_copy(update={"sites": sites})

    def lie(coordinator):
        claim = coordinator.store.member("idle").claim
        paper_run.join(coordinator, "idle", claim.model_copy(update={"label_counts": [0, 200]}))

    monkeypatch.setattr(paper_run.PaperScorer, "score", doubting)
    report = play(folder := new_run(tmp_path), lie)
    assert report.model.round == BEST + 1  # the first after the audit
    # The others have 37 of the second class each, and their samples are worth 0.5, 0.5 and 0.8.
    assert unpack_model(folder.model_file)[1].class_shares[1] == pytest.approx(67.6 / 362)


def test_a_few_bad_rounds_stop_nothing(tmp_path):
    errors = {1: 0.0925, 4: 0.095}
    report = play(new_run(tmp_path, rounds=7, patience=3), honest=lambda n: errors.get(n, 0.4))
    assert len(report.rounds) == 7


def test_one_holdout_alone_decides_nothing_and_is_not_shown(tmp_path):
    report = play(new_run(tmp_path, patience=2), without=HONEST)
    assert (report.model.round, report.model.figures) == (12, None)


def test_the_best_model_is_rebuilt_or_given_up(tmp_path):
    folder = new_run(tmp_path, patience=2)
    report, best = play(folder), folder.models / f"{model_of(folder, BEST)}.safetensors"
    best.write_bytes(b"damaged")
    assert play(folder) == report
    assert sha256_of([best.read_bytes()]) == model_of(folder, BEST)
    best.unlink()
    folder.model_file.unlink()
    assert play(folder).model.round == 5
    assert final_model(folder) == model_of(folder, 5)


def test_a_best_model_that_is_lost_during_the_last_audit_is_given_up(tmp_path):
    def stop(coordinator, site, task):
        if (task.kind, task.round) == ("audit", 5):
            raise Crash

    with pytest.raises(Crash):
        play(folder := new_run(tmp_path, patience=2), skips=stop)
    (folder.models / f"{model_of(folder, BEST)}.safetensors").unlink()
    assert play(folder).model.round == 5
    assert final_model(folder) == model_of(folder, 5)


def test_a_site_that_comes_back_without_a_holdout_is_not_asked_for_sums(tmp_path):
    def rejoin(coordinator, site, task):
        if is_away := (site, task.kind) == ("north", "evaluate"):
            paper_run.join(coordinator, site, paper_run.claim_of(site))
            following, _ = coordinator.task_queue.next_task(site, 0)
            assert not following or following.id != task
        return is_away

    assert play(new_run(tmp_path, patience=2), skips=rejoin).model.figures.samples == 280


def test_only_a_gain_of_the_final_model_is_reported(tmp_path):
    folder = new_run(tmp_path, patience=2)
    before = play(folder)
    gain = gain_of(model_of(folder, BEST), answers(40, 0.1)[0], *answers(40, 0.3))

    def share(coordinator):
        gains = Gains(coordinator)
        with pytest.raises(NotFound):
            gains.model("north", model_of(folder, 5))
        with pytest.raises(OutOfTurn):
            gains.share({"north": gain.model_copy(update={"joint_model": model_of(folder, 5)})})
        gains.share({"north": gain})

    assert play(folder, share) == before.model_copy(update={"gains": {"north": gain}})
    assert read_overview(folder, full=False).report.gains == {"north": gain}
    change(folder, patience=0)
    assert not play(folder, honest=lambda number: 0.05).gains
