"""Invites, keys and certificates, as a partner meets them."""

import json
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import grpc
import pytest

from coordinator.core import Coordinator
from fedcore.errors import Incompatible, InvalidInput, NotFound, OutOfTurn, Refused, Untrusted
from fedcore.security.authority import Authority
from fedcore.security.certificates import caller_of, load_key, new_key
from fedcore.security.invite import Invite
from fedcore.stubs import coordinator_pb2, enrolment_pb2, enrolment_pb2_grpc, operator_pb2
from fedcore.system.run_folder import RunFolder
from participant.connection import open_connection
from tests.fedmerit.test_formats import ARCHIVES
from tests.integration import kit


def sites(centre):
    return {
        site["name"]: site for site in json.loads(centre.command("sites", "list", "fed", "--json"))
    }


def test_both_ends_show_the_fingerprint_and_the_key_stays_at_the_site(centre):
    centre.invite("west")
    with open_connection(centre.root / "west.invite") as connection:
        connection.certify()
    assert connection.holder.fingerprint in centre.command("sites", "list", "fed")
    secret = connection.folder.key().splitlines()[1]
    assert not any(secret in f.read_bytes() for f in centre.folder.root.rglob("*") if f.is_file())
    private = [centre.root / "west.invite", centre.folder.federation_file]
    for path in (*private, *centre.root.rglob("*.key"), *centre.root.rglob("*.pem")):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_restart_needs_no_new_invite_but_a_copy_is_refused(centre):
    centre.invite("once")
    for _ in range(2):
        with open_connection(centre.root / "once.invite") as connection:
            connection.certify()
            assert connection.federation().data_schema.label == "tier"
    shutil.copy(centre.root / "once.invite", centre.root / "copy.invite")
    done = kit.fedmerit("join", "copy.invite", "--data=north.csv", cwd=centre.root, code=3)
    assert "has been used" in done.stderr and "ask for a new one" in done.stderr


def test_enrolment_can_be_repeated_with_the_same_key(centre):
    invite, key = centre.invite("again"), new_key()
    first, second = (caller_of(kit.enrol(invite, key).certificate) for _ in range(2))
    assert (first.role, first.name, first.key) == ("site", "again", second.key)


def test_of_many_who_race_with_one_invite_one_wins(centre):
    invite = centre.invite("race")
    with ThreadPoolExecutor(8) as pool:
        errors = [job.exception() for job in [pool.submit(kit.enrol, invite) for _ in range(8)]]
    assert [error.code() for error in errors if error] == [grpc.StatusCode.PERMISSION_DENIED] * 7


def test_an_expired_invite_stops_at_once(centre):
    invite = centre.invite("late", "--days=0.000001")
    kit.eventually(lambda: invite.holder.has_expired)
    with pytest.raises(Refused, match=r"expired on .* Ask the operator for a new invite"):
        centre.command("join", "late.invite", "--data=north.csv")
    with pytest.raises(grpc.RpcError):
        kit.enrol(invite)
    assert sites(centre)["late"]["presence"] == "invited"


def test_a_wrong_authority_stops_at_once(centre):
    other = Authority.create(centre.root / "other.pem").issue("invite", "lost")
    pems = {name: value.decode() for name, value in vars(other).items()}
    centre.invite("lost").model_copy(update=pems).save(centre.root / "lost.invite")
    with pytest.raises(Untrusted, match="ask the operator for a new invite"):
        centre.command("join", "lost.invite", "--data=north.csv")


def test_another_protocol_stops_at_once_and_spares_the_invite(centre, monkeypatch):
    invite = centre.invite("future")
    monkeypatch.setattr("participant.connection.PROTOCOL", 2)
    for options in ([], ["--dry-run"]):
        with pytest.raises(Incompatible, match="Install the operator's version"):
            centre.command("join", "future.invite", "--data=north.csv", *options)
    with kit.Puppet(invite).channel as channel, kit.fails("UNIMPLEMENTED", "protocol 2"):
        stub = kit.coordinator_pb2_grpc.CoordinatorServiceStub(channel)
        stub.GetFederation(coordinator_pb2.GetFederationRequest(protocol=2))


def test_data_that_does_not_fit_is_named_at_the_site_alone(centre):
    centre.invite("misfit")
    lines = (centre.root / "north.csv").read_text().splitlines()
    lines[5] = lines[5].rpartition(",")[0] + ",confidential"
    (centre.root / "misfit.csv").write_text("\n".join(lines))
    with pytest.raises(InvalidInput, match="confidential"):
        centre.command("join", "misfit.invite", "--data=misfit.csv")
    assert sites(centre)["misfit"]["samples_claimed"] == 0
    files = [file for file in centre.folder.root.rglob("*") if file.is_file()]
    assert not any(b"confidential" in file.read_bytes() for file in files)


def test_a_dry_run_sends_nothing_and_leaves_the_invite_unused(centre):
    invite = centre.invite("dry")
    output = centre.command("join", "dry.invite", "--data=north.csv", "--dry-run")
    for words in ("200 samples", "label counts (good ", "A summary", "each round", "each audit"):
        assert words in output
    assert "repeat others or" not in output
    head, *rows = (centre.root / "north.csv").read_text().splitlines()
    (centre.root / "padded.csv").write_text("\n".join([head, *rows * 4]))
    output = centre.command("join", "dry.invite", "--data=padded.csv", "--dry-run")
    assert "About 600 of your 800 rows repeat others" in output
    assert sites(centre)["dry"]["presence"] == "invited"
    assert not (centre.root / "dry.site").exists()
    kit.enrol(invite)


def test_a_malformed_signing_request_is_refused(centre):
    channel = centre.channel("coordinator", centre.invite("clumsy").identity)
    with kit.fails("INVALID_ARGUMENT", "PKCS #10"):
        request = enrolment_pb2.EnrolRequest(signing_request="hello")
        enrolment_pb2_grpc.EnrolmentServiceStub(channel).Enrol(request)


def test_revoking_voids_the_key_and_the_invites_and_a_new_invite_brings_the_site_back(centre):
    (old,) = centre.puppets("lostkey")
    spare = centre.invite("lostkey")
    centre.command("sites", "revoke", "fed", "lostkey", "--reason=A laptop was stolen.")
    with kit.fails("PERMISSION_DENIED", "A laptop was stolen."):
        old.join()
    with kit.fails("PERMISSION_DENIED", "withdrawn"):
        kit.enrol(spare)
    with pytest.raises(OutOfTurn, match="new invite"):
        centre.command("sites", "reinstate", "fed", "lostkey")
    with kit.fails("PERMISSION_DENIED"):
        kit.enrol(centre.invite("lostkey"), old.identity.key)
    centre.puppets("lostkey")[0].join()
    with kit.fails("PERMISSION_DENIED", "another key"):
        old.join()


def made_at(monkeypatch, days, make):
    """While the centre's clock is wrong by so many days."""
    now = time.time_ns() + int(days * 86400e9)
    with monkeypatch.context() as patch:
        patch.setattr("fedcore.security.authority.time", Mock(time_ns=lambda: now))
        return make()


def test_invites_are_voided_whatever_the_clock_said(centre, monkeypatch):
    withdrawn = made_at(monkeypatch, 0.5, lambda: centre.invite("hasty"))
    centre.command("sites", "revoke", "fed", "hasty")
    with kit.fails("PERMISSION_DENIED", "withdrawn"):
        kit.enrol(withdrawn)
    for days in (0.5, -0.5):
        kit.enrol(invite := made_at(monkeypatch, days, lambda: centre.invite("hasty")))
        with kit.fails("PERMISSION_DENIED", "used"):
            kit.enrol(invite)


def test_an_invite_is_used_up_by_the_key_that_the_site_already_has(centre):
    key = kit.enrol(centre.invite("thrifty")).key
    kit.enrol(invite := centre.invite("thrifty"), key)
    with kit.fails("PERMISSION_DENIED", "used"):
        kit.enrol(invite)


def test_invites_of_format_1_work_once_unless_they_were_used(tmp_path):
    shutil.unpack_archive(ARCHIVES[0], tmp_path, filter="data")
    coordinator = Coordinator(folder := RunFolder(tmp_path / "fed"))
    # Format 1 kept no record of an invite.
    unused = caller_of(Authority(folder.authority).issue("invite", "north").certificate)

    def enrol(invite):
        return coordinator.enrolment.enrol(invite, load_key(new_key()).public_key())

    with closing(coordinator.store):
        with pytest.raises(Refused, match="has been used"):
            enrol(Invite.load(tmp_path / "north.invite").holder)
        enrol(unused)
        with pytest.raises(Refused, match="has been used"):
            enrol(unused)


def test_a_name_is_one_site_however_its_accents_are_spelled(centre):
    first, other = "cafe\u0301", "caf\u00e9"
    assert [centre.invite(name).holder.name for name in (first, other)] == [first, first]
    centre.operator.AgreeSamples(operator_pb2.AgreeSamplesRequest(site=other, samples=7))
    centre.command("sites", "exclude", "fed", other)
    listed = sites(centre)
    assert other not in listed
    assert (listed[first]["status"], listed[first]["samples_agreed"]) == ("excluded", 7)
    with pytest.raises(InvalidInput, match="letter case"):
        centre.invite("CAF\u00c9")


def test_a_certificate_renews_itself_and_keeps_its_key(centre, monkeypatch):
    centre.invite("lasting")
    with open_connection(centre.root / "lasting.invite") as connection:
        connection.certify()
        first = connection.holder
        connection.certify()
        assert connection.holder == first
        with monkeypatch.context() as patch:
            patch.setattr("fedcore.security.certificates.Caller.is_due", True)
            connection.certify()
        connection.federation()
    kept = caller_of(connection.folder.identity().certificate)
    assert kept.issued > first.issued and kept.fingerprint == first.fingerprint


def test_an_expired_certificate_is_refused_on_a_connection_that_is_open(centre, monkeypatch):
    (site,) = centre.puppets("stale")
    site.join()
    monkeypatch.setattr("fedcore.security.certificates.Caller.has_expired", True)
    with kit.fails("PERMISSION_DENIED", "expired"):
        site.join()


@pytest.mark.parametrize("name", ["", "../up", "a\nb", ".hidden", "x" * 65, "TWIN"])
def test_a_bad_name_is_not_invited(centre, name):
    centre.invite("twin")
    with kit.fails("INVALID_ARGUMENT"):
        centre.operator.InviteSite(operator_pb2.InviteSiteRequest(site=name, days=1))


def test_odd_names_stay_text(centre):
    for name in ("Zürich, O=x", "--help", "[bold]$(id)"):
        centre.puppets(name)[0].join()
        assert sites(centre)[name]["presence"] == "joined"


def test_the_operators_mistakes_are_named(centre):
    centre.invite("known")
    with pytest.raises(NotFound, match="no site named 'nobody'"):
        centre.command("sites", "exclude", "fed", "nobody")
    with pytest.raises(OutOfTurn, match="not excluded"):
        centre.command("sites", "reinstate", "fed", "known")
    with pytest.raises(InvalidInput, match="at most 90 days"):
        centre.invite("known", "--days=nan")
    with pytest.raises(InvalidInput, match="agreed count"):
        centre.command("sites", "agree", "fed", "known", 10**11)


def test_invite_says_when_a_partner_could_not_connect_and_follows_edits(new_centre):
    centre = new_centre()
    assert "another machine cannot reach" in centre.command("invite", "fed", "north")
    file = centre.folder.federation_file
    file.write_text(file.read_text().replace("# advertise = ", "advertise = "))
    assert "listens only on 127.0.0.1" in centre.command("invite", "fed", "north")
    file.write_text(file.read_text().replace('\nhost = "127.0.0.1"', '\nhost = "0.0.0.0"'))
    assert "Warning" not in centre.command("invite", "fed", "north")
    assert centre.invite("north").address == "fed.example.org:7450"
    assert json.loads(centre.command("status", "fed", "--json"))["running"] is False
