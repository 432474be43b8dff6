import json
import logging
from datetime import timedelta

import pytest

from fedcore.errors import Incompatible, InvalidInput
from fedcore.messages.tasks import Recipe, Task, TaskId
from fedcore.security.authority import Authority
from fedcore.security.certificates import caller_of, load_key, new_key
from fedcore.security.identity import Identity
from fedcore.security.invite import Invite
from fedcore.system.logs import _Json, _Text
from participant.connection import Connection
from participant.site_folder import SiteFolder, task_digest


@pytest.fixture
def authority(tmp_path):
    return Authority.create(tmp_path / "authority.pem")


def invite_of(authority, name="north"):
    identity = authority.issue("invite", name)
    return Invite(address="localhost:1", **{k: v.decode() for k, v in vars(identity).items()})


@pytest.mark.parametrize(
    "change",
    [
        {"key": new_key().decode()},
        {"certificate": "x"},
        {"authority": ""},
        {"address": "unix:/run/other.sock"},
        {"address": "unix:80"},
        {"address": "host:0"},
        {"format": "1"},
        {"data": "/etc"},
        {"key": "x" * 70_000},
    ],
)
def test_a_damaged_invite_says_what_to_do(tmp_path, authority, change):
    (tmp_path / "i").write_text(json.dumps(invite_of(authority).model_dump() | change))
    with pytest.raises(InvalidInput, match="send it again"):
        Invite.load(tmp_path / "i")


@pytest.mark.parametrize("content", [b"", b"\xff\x00", b"[]", b"{}", b"[" * 60_000])
def test_another_file_is_not_an_invite(tmp_path, content):
    (tmp_path / "i").write_bytes(content)
    with pytest.raises(InvalidInput, match="not an invite"):
        Invite.load(tmp_path / "i")


def test_a_newer_invite_asks_for_an_upgrade(tmp_path):
    (tmp_path / "i").write_text('{"format": 2}')
    with pytest.raises(Incompatible, match="Upgrade"):
        Invite.load(tmp_path / "i")


def test_a_key_lasts_as_long_as_its_invite(tmp_path, authority):
    first, second = invite_of(authority), invite_of(authority)
    keys = [SiteFolder(tmp_path, invite).key() for invite in (first, first, second)]
    assert keys[0] == keys[1] != keys[2]


def test_a_certificate_is_due_at_half_its_life(authority, monkeypatch):
    holder = caller_of(authority.issue("site", "north", timedelta(days=90)).certificate)
    for days, expected in ((44, (False, False)), (46, (True, False)), (91, (True, True))):
        monkeypatch.setattr("time.time", lambda days=days: holder.issued + days * 86400)
        assert (holder.is_due, holder.has_expired) == expected


def enrolled(root, authority, name="north"):
    folder = SiteFolder(root, invite_of(authority, name))
    key = load_key(folder.key()).public_key()
    folder.keep(authority.certify("site", name, key, timedelta(days=1)).decode(), "")
    return folder


@pytest.mark.parametrize("has_enrolled", [True, False])
def test_a_folder_with_anothers_key_is_refused(tmp_path, authority, has_enrolled):
    root, foreign = tmp_path / "state", Authority.create(tmp_path / "foreign.pem")
    first = enrolled(root, authority) if has_enrolled else SiteFolder(root, invite_of(authority))
    key = first.key()
    for invite, whose in [
        (invite_of(authority, "south"), "north"),
        (invite_of(foreign), "north in another federation"),
    ]:
        for start in (Connection, SiteFolder.key):
            with pytest.raises(InvalidInput, match=rf"key of the site {whose}\. .* --state"):
                start(SiteFolder(root, invite))
    assert [path.read_bytes() for path in root.rglob("tls.key")] == [key]


def test_a_new_invite_replaces_the_sites_own_key(tmp_path, authority):
    _, second = (enrolled(tmp_path, authority) for _ in range(2))
    assert list(second.keys.parent.iterdir()) == [second.keys]


def test_a_secret_is_the_folders_own_and_outlasts_a_new_invite(tmp_path, authority):
    first, renewed, other = (enrolled(tmp_path / name, authority).secret() for name in "aab")
    assert first == renewed != other
    assert (tmp_path / "a/secret.key").stat().st_mode & 0o077 == 0
    (tmp_path / "a/secret.key").write_bytes(b"")
    with pytest.raises(InvalidInput, match=r"secret\.key is damaged"):
        enrolled(tmp_path / "a", authority).secret()


@pytest.mark.parametrize("content", [b"", b"\0\0", b"one", b"0"])
def test_a_damaged_format_file_is_not_taken_for_a_newer_one(tmp_path, authority, content):
    folder = enrolled(tmp_path, authority)
    (tmp_path / "format").write_bytes(content)
    with pytest.raises(InvalidInput, match="format is damaged"):
        folder.require_own()
    (tmp_path / "format").unlink()
    folder.require_own()


def test_a_cut_authority_is_restored_from_the_invite(tmp_path, authority, caplog):
    folder = enrolled(tmp_path, authority)
    (folder.keys / "ca.crt").write_bytes(authority.certificate[:200])
    SiteFolder(tmp_path, invite_of(authority)).require_own()
    with Connection(folder):
        assert (folder.keys / "ca.crt").read_bytes() == authority.certificate
    assert "ca.crt was damaged" in caplog.text


@pytest.mark.parametrize("name", ["ca.crt", "tls.crt", "tls.key"])
@pytest.mark.parametrize("length", [0, 200])
def test_a_cut_tls_file_is_named(tmp_path, authority, name, length):
    authority.issue("operator", "operator").save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:length])
    with pytest.raises(InvalidInput, match=f"{name} is damaged"):
        Identity.load(tmp_path)


def audit(seed=0, steps=10):
    recipe = Recipe(optimiser="adam", learning_rate=0.01, batch_size=32, steps=steps)
    task_id = TaskId(round=3, kind="audit")
    return Task(id=task_id, start_model="a", seed=seed, recipe=recipe)


def test_audits_are_counted_across_restarts(tmp_path, authority):
    folder = SiteFolder(tmp_path, invite_of(authority))
    folder.note_sending("trained model", task="other")
    with folder.sent_file.open("a") as file:
        file.write('{"what": "audit mo')
    folder.note_sending("audit model", task=task_digest(audit()))
    asked = [audit(), audit(), audit(seed=1), audit(steps=11)]
    assert [SiteFolder(tmp_path, folder.invite).audits_besides(task) for task in asked] == [
        0,
        0,
        1,
        1,
    ]


def test_one_audit_cannot_be_asked_for_without_end(tmp_path, authority):
    folder, counts = SiteFolder(tmp_path, invite_of(authority)), []
    for _ in range(7):
        counts.append(folder.audits_besides(audit()))
        folder.note_sending("audit model", task=task_digest(audit()))
    assert counts == [0, 0, 0, 1, 1, 1, 2]


def test_an_event_is_one_line_whatever_its_text():
    record = logging.makeLogRecord({"msg": "%s left", "args": ("a\nError: \x1b[2J",)})
    assert _Text().format(record) == "a\\nError: \\x1b[2J left"
    assert json.loads(line := _Json().format(record))["message"] == "a\nError: \x1b[2J left"
    assert line.isprintable()
