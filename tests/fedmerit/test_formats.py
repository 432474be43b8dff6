"""What users have stored opens whole, and what a newer release has stored is refused."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from coordinator.core import Coordinator
from fedcore.errors import FedmeritError
from fedcore.ledger import verify as verification
from fedcore.security.authority import Authority
from fedcore.security.invite import Invite
from fedcore.security.signatures import signed_file
from fedcore.settings.defaults import learning_rate
from fedcore.settings.file import load_settings
from fedcore.system.run_folder import RunFolder
from fedmerit import api
from fedmerit.inference.model import load_model
from fedmerit.launch.prepare import prepared
from participant.site_folder import SiteFolder
from tests.integration import kit

ARCHIVES = sorted(Path(__file__).parents[1].glob("fixtures/format-*.tar.gz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return tmp_path


def test_a_run_folder_gives_its_report_and_takes_more_rounds(stored):
    folder = RunFolder(stored / "fed")
    text = folder.federation_file.read_text()
    folder.federation_file.write_text(text.replace("rounds = 2", "rounds = 3"))
    with prepared(load_settings(folder.federation_file), folder.root):
        coordinator = Coordinator(folder)
    with closing(coordinator.store):
        assert coordinator.report().sites == api.read_report(folder.root).sites
        assert coordinator.models.read(coordinator.store.latest_round().model)
    training = coordinator.settings.training
    assert training.rounds == 3
    assert (training.epochs, training.batch_size, training.schedule) == (1, 32, "constant")
    assert (training.server_momentum, training.input_lasso, training.holdout) == (0, 0, 0)
    assert learning_rate(coordinator.settings, coordinator.schema) == 0.003
    assert "north" in kit.fedmerit("report", "fed", "--full", cwd=stored).stdout


def test_a_site_keeps_its_identity_and_its_proof(stored):
    site = SiteFolder(stored / "north.site", Invite.load(stored / "north.invite"))
    site.require_own()
    assert site.identity().certificate != site.invite.identity.certificate
    arguments = [site.statement_file, "--ledger=fed/statements/ledger.jsonl", "--json"]
    facts = json.loads(kit.fedmerit("verify", *arguments, cwd=stored).stdout)
    assert facts["contribution"] == api.read_report(stored / "fed").sites[0].contribution
    assert (facts["heads"], facts["authority_checked"]) == (3, True)


def assert_predicts_as_stored(predictions, stored):
    rows = list(csv.DictReader((stored / "predictions.csv").read_text().splitlines()))
    assert predictions.labels == [row["prediction"] for row in rows]
    for name, column in zip(predictions.classes, predictions.probabilities.T, strict=True):
        assert column == pytest.approx(
            [float(row[f"probability_{name}"]) for row in rows], abs=2e-6
        )


def test_a_model_of_format_2_keeps_its_class_shares(tmp_path):
    shutil.unpack_archive(ARCHIVES[0].with_name("model-format-2.tar.gz"), tmp_path, filter="data")
    model = load_model(tmp_path)
    assert model.card.format == 2 and max(model.class_shares) > 0.4
    assert_predicts_as_stored(model.predict(tmp_path / "new.csv"), tmp_path)


def test_a_model_predicts_as_it_did(stored):
    predictions = load_model(stored / "north.site/model.safetensors").predict(stored / "new.csv")
    assert_predicts_as_stored(predictions, stored)


def test_each_newer_format_is_refused(stored, monkeypatch):
    folder, invite = RunFolder(stored / "fed"), stored / "north.invite"
    site = SiteFolder(stored / "north.site", Invite.load(invite))

    def refused(read):
        with pytest.raises(FedmeritError, match="newer fedmerit"):
            read()

    with closing(sqlite3.connect(folder.database)) as database:
        database.execute("PRAGMA user_version = 9")
    refused(lambda: Coordinator(folder))
    (site.root / "format").write_text("9\n")
    refused(site.require_own)
    for file, old, new, read in [
        (folder.model_file, b'format\\":1', b'format\\":9', load_model),
        (folder.report_file, b'"format": ', b'"format": 9', api.read_report),
        (invite, b'"format": 1', b'"format": 9', Invite.load),
        (folder.settings_file, b'"epochs"', b'"aeons"', lambda _: folder.settings()),
    ]:
        file.write_bytes(file.read_bytes().replace(old, new))
        refused(lambda read=read, file=file: read(file))
    monkeypatch.setattr("fedcore.security.signatures.SIGNED_FORMAT", 9)
    authority, ledger = Authority(folder.authority), stored / "ledger.jsonl"
    site.statement_file.write_bytes(signed_file("statement", {}, authority, 1))
    ledger.write_bytes(b'{"number":1,"novel":2}\n' + signed_file("ledger", {}, authority, None))
    monkeypatch.undo()
    refused(lambda: verification.read_statement(site.statement_file))
    refused(lambda: verification.read_chain(ledger))
