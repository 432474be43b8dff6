"""One run, from its folder to its report and final model."""

import hashlib

from coordinator.aggregation import weighted_mean
from coordinator.board import Board
from coordinator.bulletin import Bulletin
from coordinator.report import build_report
from coordinator.rounds import Aggregator, RoundLoop
from coordinator.store import RunStore
from fedcore.assessment import Assessor
from fedcore.errors import FedmeritError
from fedcore.folder import RunFolder, write_durably
from fedcore.model_file import ModelCard, pack_model
from fedcore.model_store import ModelStore
from fedcore.reports import Report


class Coordinator:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.settings, self.schema = folder, folder.settings(), folder.schema()
        self.federation = self.settings.federation(self.schema)
        self.store = RunStore(folder.database)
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
            report = self._write_report()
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

    def _write_report(self) -> Report:
        report = self.report()
        write_durably(self.folder.report_file, report.model_dump_json(indent=1).encode())
        return report
