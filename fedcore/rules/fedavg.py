"""Plain federated averaging: nothing is screened or scored."""

from fedcore.payment import version_1, version_2
from fedcore.rules.rule import Payment, Rule

FORMULA = "points = accepted rounds × credited samples."


class FedAvg(Rule):
    summary = "Shares follow samples × rounds."
    caution = "Nothing was scored or screened. Shares follow sample counts alone."
    payments = {
        1: Payment(FORMULA, version_1.earnings, version_1.credited, version_1.shown_score),
        2: Payment(FORMULA, version_2.earnings, version_2.credited, version_2.shown_score),
    }
