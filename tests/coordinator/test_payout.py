from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedcore.errors import InvalidInput
from fedcore.payment.payout import parse_amount, pay_out, split
from tests.coordinator.rounds_on_paper import ledger_of, played, scores


def amounts(**parts):
    return {site: Decimal(part) for site, part in parts.items()}


def test_a_spare_cent_goes_to_the_largest_remainder_and_then_by_name():
    assert split(Decimal(1), {"c": 1, "b": 1, "a": 1}) == amounts(a="0.34", b="0.33", c="0.33")
    assert split(Decimal(1), {"a": 1, "b": 2, "idle": 0}) == amounts(a="0.33", b="0.67")


@given(
    st.integers(1, 10**17 - 1),
    st.dictionaries(st.text(max_size=3), st.floats(1e-9, 1e15), min_size=1),
)
def test_the_cents_add_up_and_each_part_is_within_a_cent(cents, points):
    budget, total = Decimal(cents).scaleb(-2), sum(map(Fraction, points.values()))
    parts = split(budget, points)
    assert sum(parts.values()) == budget
    assert parts == split(budget, dict(reversed(points.items())))
    for site, part in parts.items():
        assert abs(Fraction(part) * 100 - cents * Fraction(points[site]) / total) < 1


@pytest.mark.parametrize(("text", "read"), [("100000", "100000.00"), (" 2500.5", "2500.50")])
def test_a_plain_amount_is_read(text, read):
    assert str(parse_amount(text)) == read


@pytest.mark.parametrize(
    "text", ["", "0", "0.00", "-5", "1,500", "1.500", "1 500", "1e5", "nan", "$5", "٣", "9" * 16]
)
def test_any_other_amount_is_refused(text):
    with pytest.raises(InvalidInput, match="The budget"):
        parse_amount(text)


@pytest.mark.parametrize("agreed_later", [1, 250, 900, 5000])
def test_no_later_agreement_takes_back_what_was_paid(agreed_later):
    capped = {"credited": 250, "was_agreed": False}
    rounds = [
        played(1, {"north": 100, "new": 900}, new=capped, scored=scores({"north": 1, "new": 9}))
    ]

    def paid_with(agreed):
        sites = {"north": {"agreed_samples": 100}, "new": {"agreed_samples": agreed}}
        return pay_out(Decimal(1000), ledger_of(rounds, **sites))

    first, later = paid_with(None), paid_with(agreed_later)
    assert (first.paid, first.held) == (amounts(north=100), amounts(new=900))
    assert later.paid["north"] >= 100 and later.total_paid == 1000 and not later.held


def test_nothing_is_paid_while_nothing_is_earned():
    payout = pay_out(Decimal(10), ledger_of([played(1, {"cheat": 5})], cheat={"forfeited": True}))
    assert (payout.paid, payout.held, payout.unearned) == ({}, {}, 10)


def test_nothing_is_paid_before_the_first_audit():
    ledger = ledger_of([played(1, {"a": 5})], a={"agreed_samples": 5})
    assert pay_out(Decimal(10), ledger).held == amounts(a=10)


def test_each_amount_is_the_budget_times_its_points_over_all_points():
    sizes, agreed = {"a": 100, "b": 100, "c": 100}, {"agreed_samples": 100}
    rounds = [played(1, sizes, scored=scores({"a": 0.5, "b": 0.5, "c": 0}, {"c": "invalid"}))]
    payout = pay_out(
        Decimal(1000), ledger_of(rounds, a=agreed, b=agreed | {"held": "Harm."}, c=agreed)
    )
    assert (payout.paid_points, payout.held_points) == ({"a": 50}, {"b": 50, "c": 100})
    assert (payout.paid, payout.held) == (amounts(a=250), amounts(b=250, c=500))
