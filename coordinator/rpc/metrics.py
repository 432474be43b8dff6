"""The run as Prometheus metrics. They name no site, since anyone who can connect may read them."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from coordinator.core import Coordinator
from fedcore.messages.reports import Phase, SiteStatus


class RunMetrics(Collector):
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status, store = self._coordinator.status_feed.status, self._coordinator.store
        yield GaugeMetricFamily("fedmerit_round", "The round being played.", status.round)
        yield GaugeMetricFamily("fedmerit_rounds", "The rounds of the run.", status.rounds)
        yield GaugeMetricFamily(
            "fedmerit_waiting_for", "Sites or services awaited.", len(status.waiting_for)
        )
        phases = GaugeMetricFamily("fedmerit_phase", "1 for the present phase.", labels=["phase"])
        for phase in get_args(Phase):
            phases.add_metric([phase], phase == status.phase)
        yield phases
        counts = Counter(member.entry().shown_status for member in store.members().values())
        sites = GaugeMetricFamily("fedmerit_sites", "Sites by status.", labels=["status"])
        for name in get_args(SiteStatus):
            sites.add_metric([name], counts[name])
        yield sites
