"""One run, from its folder to its report and final model."""

import hashlib
from pathlib import Path

from coordinator.aggregation import weighted_mean
from coordinator.board import Board
from coordinator.bulletin import Bulletin
from coordinator.report import build_report
from coordinator.rounds import Aggregator, RoundLoop
from coordinator.store import RunStore
from fedcore.assessment import Assessor
from fedcore.errors import FedmeritError, OutOfTurn
from fedcore.folder import RunFolder, write_durably
from fedcore.model_file import ModelCard, pack_model
from fedcore.model_store import ModelStore
from fedcore.reports import Report, SiteResult


class Coordinator:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.settings, self.schema = folder, folder.settings(), folder.schema()
        self.federation = self.settings.federation(self.schema)
        self.store = RunStore(folder.database)
        if not self.store.latest_round():
            # The schema may have changed since a claim was made.
            self.store.update_members({name: {"claim": None} for name in self.store.names()})
            self.store.update_members(
                {
                    site.name: {"agreed_samples": site.agreed_samples or None}
                    for site in self.settings.sites
                }
            )
        self.models = ModelStore(folder.models, durable=True)
        self.bulletin = Bulletin(self.store, self.settings.training.rounds)
        self.board = Board(self.store, self.models, self.bulletin, len(self.schema.classes))
        self._model_sha256 = ""
        self._final_report: Report | None = None

    def run(self, assessor: Assessor, aggregator: Aggregator = weighted_mean) -> Report:
        """After a failure, sites keep waiting, since the run can be resumed."""
        loop = RoundLoop(
            self.settings,
            self.schema,
            self.store,
            self.models,
            self.board,
            self.bulletin,
            assessor,
            aggregator,
        )
        try:
            last = loop.run()
            card = ModelCard(data_schema=self.schema, architecture=self.federation.architecture)
            content = pack_model(self.models.read(last.model), card)
            write_durably(self.folder.model_file, content)
            self._model_sha256 = hashlib.sha256(content).hexdigest()
            self._final_report = report = self._write_report()
        except BaseException as error:
            try:
                if isinstance(error, FedmeritError):
                    self._write_report()
            finally:
                self.bulletin.post(phase="failed", waiting_for=[], error=str(error) or repr(error))
            raise
        self.board.finish()
        self.bulletin.post(round=last.number, phase="finished", waiting_for=[])
        return report

    def report(self) -> Report:
        return build_report(self.store, self.settings.scoring, self._model_sha256)

    def result(self, site: str) -> SiteResult:
        # Every site asks as the run ends, so the final report is built once.
        report = self._final_report or self.report()
        own = [entry for entry in report.sites if entry.name == site] or [
            entry for entry in self.report().sites if entry.name == site
        ]
        return SiteResult(site=own[0], model=report.model)

    def final_model(self, site: str) -> Path:
        if not self._final_report:
            raise OutOfTurn("There is no final model until the run is over.")
        if self.board.admit(site).left:
            raise OutOfTurn(f"{site} has left the federation.")
        return self.folder.model_file

    def _write_report(self) -> Report:
        report = self.report()
        write_durably(self.folder.report_file, report.model_dump_json(indent=1).encode())
        return report
