"""A stored model that has been damaged is rebuilt, or stops the run. It is never used."""

import pytest

from coordinator.store.run_store import RunStore
from fedcore.errors import FedmeritError, NotFound
from fedcore.models import store as model_store
from fedmerit.launch.prepare import save_settings
from tests.coordinator.paper_run import new_run, play, work


def zero_tail(path):
    path.write_bytes(path.read_bytes()[:-12] + b"\1" + bytes(11))


DAMAGE = [zero_tail, lambda path: path.write_bytes(b""), lambda path: path.unlink()]


def joint_file(folder):
    with RunStore.snapshot(folder.database) as store:
        record = store.latest_round()
    model = record.model if record.phase == "finished" else record.start_model
    return folder.models / f"{model}.safetensors"


def stopped_at(root, number, kind):
    """Some sites have delivered, and south has not."""

    def perform(site, task, start):
        if (site, task.id.round, task.id.kind) == ("south", number, kind):
            raise KeyboardInterrupt
        return work(site, task, start)

    with pytest.raises(KeyboardInterrupt):
        play(folder := new_run(root), perform=perform)
    return folder


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    report = play(new_run(tmp_path_factory.mktemp("run")))
    return report.model.sha256, report.sites


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_final_model_and_the_stored_ones_restore_each_other(tmp_path, damage):
    report = play(folder := new_run(tmp_path))
    files = [folder.model_file, folder.head_file, joint_file(folder)]
    before, written = [file.read_bytes() for file in files], folder.model_file.stat().st_mtime_ns
    for path in list(folder.models.iterdir()):
        damage(path)
    assert play(folder) == report
    assert folder.model_file.stat().st_mtime_ns == written
    damage(folder.model_file)
    assert play(folder) == report
    assert [file.read_bytes() for file in files] == before


def test_more_rounds_begin_from_the_true_model(tmp_path, expected):
    play(folder := new_run(tmp_path, length=2))
    for path in folder.models.iterdir():
        zero_tail(path)
    settings = folder.settings()
    training = settings.training.model_copy(update={"rounds": 4})
    save_settings(folder, settings.model_copy(update={"training": training}))
    assert play(folder).model.sha256 == expected[0]


def test_nothing_is_signed_when_both_copies_are_damaged(tmp_path):
    play(folder := new_run(tmp_path))
    head = folder.head_file.read_bytes()
    zero_tail(joint_file(folder))
    zero_tail(folder.model_file)
    with pytest.raises(FedmeritError, match=f"{joint_file(folder).name} is damaged"):
        play(folder)
    assert folder.head_file.read_bytes() == head


@pytest.mark.parametrize("moment", [(1, "train"), (3, "train"), (2, "audit")])
def test_damage_to_any_model_of_a_round_under_way_changes_no_result(tmp_path, expected, moment):
    count = len(list(stopped_at(tmp_path / "first", *moment).models.iterdir()))
    assert count >= 3
    for index in range(count):
        folder = stopped_at(tmp_path / str(index), *moment)
        path = sorted(folder.models.iterdir())[index]
        good = path.read_bytes()
        zero_tail(path)
        if path == joint_file(folder) and moment[0] > 1:
            with pytest.raises(FedmeritError, match="Restore that file"):
                play(folder)
            path.write_bytes(good)
        report = play(folder)
        assert (report.model.sha256, report.sites) == expected


def test_a_file_is_hashed_once_and_again_only_if_it_changes(tmp_path, monkeypatch):
    hashed, hash_file = [], model_store.sha256_of_file
    monkeypatch.setattr(model_store, "sha256_of_file", lambda p: hashed.append(p) or hash_file(p))
    play(folder := new_run(tmp_path))
    assert not hashed
    models, path = model_store.ModelStore(folder.models, durable=True), joint_file(folder)
    assert models.path(path.stem) == models.path(path.stem) and hashed == [path]
    path.write_bytes(b"")
    with pytest.raises(NotFound, match="is damaged"):
        models.read(path.stem)
