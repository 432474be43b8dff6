"""Settings written by hand, with no random seed."""

import pytest

from coordinator.store.run_store import RunStore
from fedcore.settings.file import load_settings
from fedmerit.demo.customers import write_customers
from fedmerit.launch.prepare import prepared, refreshed

TASK = '[task]\nseed_data = "seed.csv"\nlabel = "tier"\n'


def prepare(root, more=""):
    if not root.exists():
        root.mkdir()
        write_customers(root / "seed.csv", 100, 1)
    (file := root / "federation.toml").write_text(TASK + more)
    with prepared(load_settings(file), root) as folder:
        return folder


def seed_of(folder):
    return folder.settings().training.random_seed


def begin(folder):
    RunStore(folder.database).close()
    folder.models.mkdir()
    (folder.models / f"{'0' * 64}.safetensors").touch()


def test_a_federation_of_partners_gets_a_secret_seed_and_keeps_it(tmp_path, caplog):
    seed = seed_of(folder := prepare(tmp_path / "one"))
    assert seed > 2**32 and seed != seed_of(prepare(tmp_path / "other"))
    assert seed_of(prepare(folder.root, "[training]\nepochs = 2\n")) == seed
    begin(folder)
    assert seed_of(prepare(folder.root, "[training]\nepochs = 2\nrounds = 30\n")) == seed
    assert seed_of(refreshed(folder.root)) == seed
    assert "easy to guess" not in caplog.text


def test_listed_sites_keep_the_seed_zero(tmp_path):
    assert seed_of(prepare(tmp_path / "run", '[[sites]]\nname = "a"\ndata = "seed.csv"\n')) == 0


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_stored_seed_of_zero_stays_only_in_a_run_that_has_begun(tmp_path, caplog, has_begun):
    folder = prepare(tmp_path / "run", "[training]\nrandom_seed = 0\n")
    assert seed_of(folder) == 0 and "easy to guess" in caplog.text
    if has_begun:
        begin(folder)
    assert (seed_of(prepare(folder.root)) == 0) == has_begun
