"""Whatever the order of arrival, and wherever the coordinator dies, the result is the same."""

from contextlib import contextmanager, suppress
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.resilience.federations import outcome
from coordinator.rounds.quorum import OFFLINE
from coordinator.store.records import Delivery
from coordinator.store.run_store import RunStore
from fedcore.errors import FedmeritError, OutOfTurn
from fedcore.messages.tasks import TaskId
from tests.coordinator import paper_run


class Crash(BaseException):
    pass


def crashing(at, *, committed):
    """The store's `at`-th write is its last. It is undone, or kept with nobody told."""

    def before(coordinator):
        store, numbers = coordinator.store, count()
        transaction = store._connection.transaction

        @contextmanager
        def dying():
            with transaction():
                yield
                number = next(numbers)
                if number > at or (number == at and not committed):
                    raise Crash
            if number == at:
                raise Crash

        store._connection.transaction = dying

    return before


def events(folder):
    with RunStore.snapshot(folder.database) as store:
        return [line.split(b'"kind":')[1][:6] for line in store.ledger_lines(store.ledger_head())]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = paper_run.new_run(tmp_path_factory.mktemp("run"))
    return paper_run.play(folder), events(folder)


def test_the_undisturbed_run_on_paper(undisturbed):
    shares = {site.name: site.contribution for site in undisturbed[0].sites}
    # Merit × samples: 0.5 × 100, 0.5 × 300 and 0.8 × 200.
    expected = {"north": 50 / 360, "south": 150 / 360, "<script>": 160 / 360, "idle": 0}
    assert shares == pytest.approx(expected)


@settings(max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 35), st.booleans()), max_size=5), st.randoms())
def test_crashes_and_the_order_of_arrival_change_nothing(
    tmp_path_factory, undisturbed, crashes, dice
):
    folder = paper_run.new_run(tmp_path_factory.mktemp("run"))

    def shuffled(tasks):
        return dice.sample(sorted(tasks), len(tasks))

    for at, committed in crashes:
        with suppress(Crash):
            paper_run.play(folder, shuffled, crashing(at, committed=committed))
    assert outcome(paper_run.play(folder, shuffled)) == outcome(undisturbed[0])
    assert events(folder) == undisturbed[1]
    assert len(list(folder.models.iterdir())) == 2


def test_an_acknowledged_upload_is_not_asked_for_again(tmp_path):
    folder, asked = paper_run.new_run(tmp_path), []

    def perform(site, task, start):
        if len(asked) == 2 and not (tmp_path / "crashed").exists():
            (tmp_path / "crashed").touch()
            raise Crash
        asked.append((site, task.id))
        return paper_run.work(site, task, start)

    with pytest.raises(Crash):
        paper_run.play(folder, perform=perform)
    paper_run.play(folder, perform=perform)
    assert len(asked) == len(set(asked)) == 4 * 3 + 3 * 3


def test_a_site_whose_data_changes_is_audited_again_and_old_rounds_keep_their_score(tmp_path):
    folder, audits, run = paper_run.new_run(tmp_path, 6, every=None, rounds=[2, 6]), [], []

    def perform(site, task, start):
        if site == "north" and task.id.round == 3:
            paper_run.join(run[0], site, paper_run.claim_of(site, "a" * 64))
        if task.id.kind == "audit":
            audits.append((task.id.round, site))
        has_new_data = site == "north" and task.id.round > 3
        return paper_run.work("xx" if has_new_data else site, task, start)

    report = paper_run.play(folder, before=run.append, perform=perform)
    assert [audit for audit in audits if audit[0] not in (2, 6)] == [(4, "north")]
    sites = {site.name: site for site in report.sites}
    lines = {
        name: [
            (line.first_round, line.last_round, line.scored_in, line.merit)
            for line in site.earnings
        ]
        for name, site in sites.items()
    }
    assert lines["north"] == [(1, 3, 2, 0.5), (4, 6, 6, 0.2)]
    assert lines["south"] == [(1, 2, 2, 0.5), (3, 6, 6, 0.5)]
    assert [entry.weights["north"] for entry in report.rounds[3:5]] == pytest.approx(
        [100 / 410, 20 / 330]
    )
    assert "data changed" in sites["north"].reason


def test_a_missed_audit_costs_no_pay_is_no_fault_and_is_made_up(tmp_path):
    folder = paper_run.new_run(tmp_path, 4, every=None, rounds=[2])

    def miss_the_audit(coordinator):
        absent = {"north": Delivery(problem=OFFLINE, absent=True)}
        save = coordinator.store.save_round

        def save_round(record):
            save(record)
            if (record.number, record.phase) == (2, "audit"):
                coordinator.store.save_deliveries(TaskId(round=2, kind="audit"), absent)

        coordinator.store.save_round = save_round

    report = paper_run.play(folder, before=miss_the_audit)
    (north,) = [site for site in report.sites if site.name == "north"]
    assert [(line.rounds, line.scored_in, line.merit) for line in north.earnings] == [(4, 3, 0.5)]
    assert north.status == "active"
    assert [entry.weights["north"] > 0 for entry in report.rounds] == [True, True, False, True]


@pytest.mark.parametrize(
    ("trick", "merits"),
    [
        ("none", [0.1] * 4 + [0.9] * 2),
        ("decline", [0.1] * 4 + [0.9] * 2),
        ("leave and join", [0.1] * 4 + [0.9] * 2),
        ("change within the round", [0.1] * 6),
    ],
)
def test_better_data_never_raises_the_price_of_earlier_rounds(tmp_path, trick, merits):
    folder, run = paper_run.new_run(tmp_path, 6, every=None, rounds=[2, 6]), []
    moment = (6, "train") if trick == "change within the round" else (4, "train")
    better = paper_run.claim_of("north", "a" * 64)

    def perform(site, task, start):
        task_queue, now = run[0].task_queue, (task.id.round, task.id.kind)
        if site != "north":
            return paper_run.work(site, task, start)
        if now == (5, "audit") and trick == "decline":
            return task_queue.decline(site, task.id, "audits")
        if now == (5, "audit") and trick == "leave and join":
            with task_queue.lock:
                run[0].roster.leave(site)
                return paper_run.join(run[0], site, better)
        is_better = run[0].store.active_member(site).claim == better
        if now == moment:
            paper_run.join(run[0], site, better)
        return paper_run.work("x" * (9 if is_better else 1), task, start)

    assert merit_by_round(paper_run.play(folder, before=run.append, perform=perform)) == merits


def merit_by_round(report):
    (north,) = [site for site in report.sites if site.name == "north"]
    return [line.merit for line in north.earnings for _ in range(line.rounds)]


def test_a_site_that_the_operator_excludes_keeps_its_rounds_at_its_last_score(tmp_path):
    folder, run = paper_run.new_run(tmp_path, 6, every=None, rounds=[2, 6]), []

    def perform(site, task, start):
        if (site, task.id.round) == ("north", 6):
            run[0].roster.exclude(site, "")
            return None
        return paper_run.work(site, task, start)

    assert merit_by_round(paper_run.play(folder, before=run.append, perform=perform)) == [0.5] * 5


def test_the_upload_of_a_site_revoked_while_the_run_was_stopped_does_not_count(tmp_path):
    def perform(site, task, start):
        if site == "south":
            raise Crash
        return paper_run.work(site, task, start)

    def revoke(coordinator):
        coordinator.roster.revoke("north", "")

    with pytest.raises(Crash):
        paper_run.play(folder := paper_run.new_run(tmp_path), perform=perform)
    assert "north" not in paper_run.play(folder, before=revoke).rounds[0].weights


def test_reinstating_restores_the_rounds_before_an_audit_that_the_site_was_shut_out_of(tmp_path):
    folder = paper_run.new_run(tmp_path, 6, every=None, rounds=[1, 6])

    def perform(site, task, start):
        return start if site == "north" and task.id.round > 2 else paper_run.work(site, task, start)

    def reinstate(coordinator):
        coordinator.roster.reinstate("north")

    assert merit_by_round(paper_run.play(folder, perform=perform)) == []
    assert merit_by_round(paper_run.play(folder, before=reinstate)) == [0.5, 0.5]


def harmful_in(rounds, site="north"):
    def perform(name, task, start):
        model = paper_run.work(name, task, start)
        return {"w": -abs(model["w"]) - 1} if name == site and task.id.round in rounds else model

    return perform


@pytest.mark.parametrize("bad", [1, 2, 4, 6])
def test_one_bad_round_costs_exactly_that_round(tmp_path, bad):
    folder = paper_run.new_run(tmp_path, 6, every=None, rounds=[2, 6])
    report = paper_run.play(folder, perform=harmful_in({bad}))
    assert merit_by_round(report) == [0.5] * 5
    assert [entry.round for entry in report.rounds if "north" in entry.refused] == [bad]


@pytest.mark.parametrize(("decision", "paid"), [("release", [0.5] * 4), ("forfeit", [])])
def test_lasting_harm_holds_pay_until_the_operator_decides(tmp_path, decision, paid):
    folder = paper_run.new_run(tmp_path, 7, every=None, rounds=[1])
    report = paper_run.play(folder, perform=harmful_in({2, 3, 4}))
    north = report.sites[2]
    assert (north.status, north.contribution, north.earnings) == ("held", 0, [])
    assert north.reason.startswith("In 3 rounds its upload was harmful. Its pay is held")
    assert ["north" in entry.weights for entry in report.rounds] == [True] + [False] * 6

    def decide(coordinator):
        getattr(coordinator.roster, decision)("north")
        with pytest.raises(OutOfTurn, match="Nothing of north's"):
            getattr(coordinator.roster, decision)("north")

    report = paper_run.play(folder, before=decide)
    assert merit_by_round(report) == paid and not report.sites[2].held


def test_one_sites_update_never_becomes_the_joint_model(tmp_path):
    def perform(site, task, start):
        return paper_run.work(site, task, start) if site == "north" else start

    folder = paper_run.new_run(tmp_path)
    with pytest.raises(FedmeritError, match="Only 1 site can take part"):
        paper_run.play(folder, perform=perform)
    with RunStore.snapshot(folder.database) as store:
        assert [one.model == one.start_model for one in store.committed_rounds()] == [True] * 2
