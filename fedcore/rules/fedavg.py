"""Plain federated averaging: nothing is screened or scored."""

from fedcore.payment import version_1
from fedcore.rules.rule import Payment, Rule


class FedAvg(Rule):
    summary = "Shares follow samples × rounds."
    caution = "Nothing was scored or screened. Shares follow sample counts alone."
    payments = {
        1: Payment(
            "points = accepted rounds × credited samples.", version_1.earnings, version_1.credited
        ),
    }
