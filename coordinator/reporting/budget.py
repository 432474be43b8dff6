"""The sums behind a payout, to as many digits as it takes to check it to the cent."""

from decimal import Decimal
from typing import NamedTuple

from fedcore.payment.payout import Payout

MOST_DECIMALS = 12


class Part(NamedTuple):
    """`amount` is the budget × `points` ÷ the points of all parts."""

    is_held: bool
    points: float
    amount: Decimal


def parts_of(payout: Payout, site: str) -> list[Part]:
    sides = [(False, payout.paid_points, payout.paid), (True, payout.held_points, payout.held)]
    return [
        Part(is_held, points[site], amounts[site])
        for is_held, points, amounts in sides
        if site in amounts
    ]


def point_decimals(payout: Payout) -> int:
    """With so many, rounding the points moves no amount by more than a tenth of a cent."""
    worth = float(payout.budget) / (payout.total_points or 1)
    points = [*payout.paid_points.values(), *payout.held_points.values(), payout.total_points]
    for decimals in range(1, MOST_DECIMALS):
        if all(worth * abs(round(one, decimals) - one) < 0.0005 for one in points):
            return decimals
    return MOST_DECIMALS
