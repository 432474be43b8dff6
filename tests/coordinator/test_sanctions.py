import numpy as np
import pytest

from fedcore.rules import RULES
from fedcore.rules.lasting_faults import FALSE_ALARM_RATE, HONEST_RATE, lasting_since
from tests.coordinator.rounds_on_paper import ledger_of, played, scores

SIZES = {"a": 100, "b": 300}


def sanctions(rounds, scoring=None, **sites):
    ledger = ledger_of(rounds, scoring, **sites)
    return RULES[ledger.rules.rule].sanctions(ledger, ledger.sites)


def faulty(fault, numbers):
    last = max(numbers)
    return [played(n, SIZES, {"b": fault} if n in numbers else None) for n in range(1, last + 1)]


def test_lasting_harm_holds_pay_and_excludes_nobody():
    assert sanctions(faulty("harmful", {1, 2})) == ({}, {})
    assert sanctions(faulty("harmful", {1, 2, 3})) == (
        {},
        {"b": "In 3 rounds its upload was harmful."},
    )


def test_lasting_forgery_excludes():
    assert sanctions(faulty("replay", {1, 2, 3})) == (
        {"b": "In 3 rounds its upload was replay."},
        {},
    )


def test_scattered_refusals_are_no_evidence_and_a_late_run_of_them_is():
    assert sanctions(faulty("harmful", {1, 5, 10, 60, 67, 69})) == ({}, {})
    assert "b" in sanctions(faulty("harmful", set(range(90, 95)))).held
    assert "b" in sanctions(faulty("harmful", set(range(1, 8, 2)))).held


def test_a_bad_round_with_an_audit_is_one_piece_of_evidence():
    audit = scores({"a": 0.9, "b": 0}, {"b": "harmful"})
    rounds = [played(n, SIZES, {"b": "harmful"}, scored=audit) for n in (1, 2)]
    assert sanctions(rounds) == ({}, {})


def test_failing_is_not_cheating():
    assert sanctions(faulty("invalid", set(range(1, 30)))) == ({}, {})


def test_faults_before_a_release_are_forgiven():
    assert sanctions(faulty("noise", {1, 2, 3}), b={"answerable_from": 3}) == ({}, {})


@pytest.mark.parametrize(("fault", "is_proof"), [("wrong_start", True), ("harmful", False)])
def test_one_audit_excludes_only_with_proof(fault, is_proof):
    found = sanctions([played(1, SIZES, scored=scores({"a": 0.9, "b": 0}, {"b": fault}))])
    assert ("b" in found.excluded) is is_proof and not found.held


def test_a_poor_score_forfeits_only_under_the_basic_rule():
    rounds = [played(1, SIZES, scored=scores({"a": 0.05, "b": 0.049}))]
    assert sanctions(rounds) == ({}, {})
    basic = sanctions(rounds, {"rule": "basic"})
    assert (list(basic.excluded), basic.held) == (["b"], {})
    audited = sanctions(rounds, {"exclusion_threshold": 0.3})
    assert list(audited.excluded) == list(audited.held) == ["a", "b"]


def test_false_alarms_do_not_grow_with_the_length_of_a_run(monkeypatch):
    """At a rate high enough to count."""
    rate, sites, rounds = 500 * FALSE_ALARM_RATE, 400, 3000
    monkeypatch.setattr("fedcore.rules.lasting_faults.FALSE_ALARM_RATE", rate)
    random, alarms = np.random.default_rng(1), 0
    for _ in range(sites):
        refused = (np.flatnonzero(random.random(rounds) < HONEST_RATE) + 1).tolist()
        alarms += any(lasting_since(refused[: n + 1], 1) for n in range(len(refused)))
    assert 0 < alarms <= rate * sites
