import shutil

import pytest

from benchmarks.resilience import federations
from coordinator.store.run_store import RunStore
from fedcore.errors import InvalidInput
from fedcore.settings.file import parse_settings
from fedmerit.demo.customers import write_customers
from fedmerit.launch.prepare import prepared


@pytest.fixture
def resume(tmp_path):
    document = federations.table_federation(tmp_path / "data", {"north": "honest"})

    def prepare(data="data", **changes):
        with prepared(parse_settings(document | changes, tmp_path / data), tmp_path / "run") as run:
            return run

    RunStore(prepare().database).close()
    return prepare


def test_more_rounds_and_more_patience_are_safe(resume):
    changes = {"rounds": 30, "min_sites": 1, "deadline_seconds": 5, "offline_seconds": 2}
    assert resume(training=changes).settings().training.model_dump(include=set(changes)) == changes


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"training": {"rounds": 3}}, "cannot be shortened"),
        ({"training": {"random_seed": 1}}, "another training.random_seed"),
        ({"training": {"batch_size": 32}}, "another training.batch_size"),
        ({"scoring": {"rule": "basic"}}, "another scoring.rule"),
        ({"sites": [{"name": "north", "data": "test.csv"}]}, "another sites"),
    ],
)
def test_other_changes_are_refused_with_the_reason(resume, changes, words):
    with pytest.raises(InvalidInput, match=words):
        resume(**changes)
    assert resume().settings().training.rounds == 20


def test_a_sites_data_may_change_but_not_the_seeds(resume, tmp_path):
    write_customers(tmp_path / "data/north.csv", 300, 9)
    resume()
    write_customers(tmp_path / "data/seed.csv", 200, 9)
    with pytest.raises(InvalidInput, match=r"seed\.csv has changed"):
        resume()


def test_files_may_move(resume, tmp_path):
    shutil.move(tmp_path / "data", tmp_path / "moved")
    assert resume("moved").settings().sites[0].data.path == tmp_path / "moved/north.csv"


def test_a_run_without_its_database_is_not_overwritten(resume):
    folder = resume()
    folder.models.mkdir()
    (folder.models / f"{'0' * 64}.safetensors").touch()
    folder.database.unlink()
    with pytest.raises(InvalidInput, match=r"run\.db is missing"):
        resume()
