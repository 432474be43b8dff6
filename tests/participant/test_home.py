import json
import logging
from datetime import timedelta

import pytest

from fedcore.authority import Authority
from fedcore.certificates import caller_of, new_key
from fedcore.errors import Incompatible, InvalidInput
from fedcore.invite import Invite
from fedcore.logs import _Json, _Text
from participant.home import Home


@pytest.fixture
def authority(tmp_path):
    return Authority.create(tmp_path / "authority.pem")


def invite_of(authority):
    identity = authority.issue("invite", "north")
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
    keys = [Home(tmp_path, invite).key() for invite in (first, first, second)]
    assert keys[0] == keys[1] != keys[2]


def test_a_certificate_is_due_at_half_its_life(authority, monkeypatch):
    holder = caller_of(authority.issue("site", "north", timedelta(days=90)).certificate)
    for days, expected in ((44, (False, False)), (46, (True, False)), (91, (True, True))):
        monkeypatch.setattr("time.time", lambda days=days: holder.issued + days * 86400)
        assert (holder.is_due, holder.has_expired) == expected


def test_audits_are_counted_across_restarts(tmp_path, authority):
    home = Home(tmp_path, invite_of(authority))
    for what, number in (("audit model", 3), ("trained model", 4), ("audit model", 3)):
        home.note_sending(what, round=number, start="a")
    with home.ledger.open("a") as file:
        file.write('{"what": "audit mo')
    home.note_sending("audit model", round=5, start="b")
    assert home.audits_sent() == {(3, "a"), (5, "b")}


def test_an_event_is_one_line_whatever_its_text():
    record = logging.makeLogRecord({"msg": "%s left", "args": ("a\nError: \x1b[2J",)})
    assert _Text().format(record) == "a\\nError: \\x1b[2J left"
    assert json.loads(line := _Json().format(record))["message"] == "a\nError: \x1b[2J left"
    assert line.isprintable()
