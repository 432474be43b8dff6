"""A budget, split to the cent."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction

from fedcore.errors import InvalidInput
from fedcore.ledger.state import LedgerState
from fedcore.messages.tasks import MAX_SAMPLES
from fedcore.payment.shares import points_of
from fedcore.record import Record
from fedcore.rules import payment_of

NOTHING = Decimal("0.00")
_AMOUNT = re.compile(r"[0-9]{1,15}(\.[0-9]{1,2})?")


class Payout(Record):
    """`paid`, `held` and `unearned` add up to `budget`."""

    budget: Decimal
    paid: dict[str, Decimal]
    # For the sites that have earned something, but have no agreed sample count.
    held: dict[str, Decimal]
    # The whole budget while nobody has earned anything, and otherwise nothing.
    unearned: Decimal

    @property
    def total_paid(self) -> Decimal:
        return sum(self.paid.values(), NOTHING)

    @property
    def total_held(self) -> Decimal:
        return sum(self.held.values(), NOTHING)


def parse_amount(text: str) -> Decimal:
    """1,500 and 1.500 each mean one thing in London and another in Berlin, so both are refused."""
    if not _AMOUNT.fullmatch(text.strip()):
        raise InvalidInput(
            f"The budget {text[:40]!r} is not a plain amount. Write it like 100000 or 2500.50: "
            "up to 15 digits and 2 decimals, with no sign, currency or thousands separator."
        )
    if not (amount := Decimal(text.strip()) + NOTHING):
        raise InvalidInput("The budget should be more than 0.")
    return amount


def pay_out(budget: Decimal, ledger: LedgerState) -> Payout:
    """A site with no agreed count is not paid, and the most that it could be owed is held back.

    Its credit is capped for now, and an agreement can lift the cap. Holding back only the capped
    part would overpay the other sites, with money that would have to be taken back.
    """
    members = ledger.sites
    unagreed = {site for site, member in members.items() if member.agreed_samples is None}
    believed = {
        site: members[site].model_copy(update={"agreed_samples": MAX_SAMPLES}) for site in unagreed
    }
    earned = payment_of(ledger).earned(ledger.spans, members | believed)
    parts = split(budget, {site: points_of(lines) for site, lines in earned.items()})
    return Payout(
        budget=budget,
        paid={site: part for site, part in parts.items() if site not in unagreed},
        held={site: part for site, part in parts.items() if site in unagreed},
        unearned=NOTHING if parts else budget,
    )


def split(budget: Decimal, points: Mapping[str, float]) -> dict[str, Decimal]:
    """Spare cents go to the largest remainders, and among equals by name. No points, no part."""
    exact = {site: Fraction(value) for site, value in sorted(points.items()) if value > 0}
    whole, total = int(budget * 100), sum(exact.values())
    due = {site: whole * value / total for site, value in exact.items()}
    cents = {site: math.floor(amount) for site, amount in due.items()}
    by_remainder = sorted(due, key=lambda site: cents[site] - due[site])
    for site in by_remainder[: whole - sum(cents.values())]:
        cents[site] += 1
    return {site: Decimal(count).scaleb(-2) for site, count in cents.items()}
