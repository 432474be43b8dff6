"""Invited sites refine the schema, at a centre whose services share no disk."""

import json

import fedmerit
from fedcore.data import load_samples
from fedcore.data.refinement.proposing import propose
from fedcore.stubs import coordinator_pb2 as wire
from fedcore.stubs import schema_pb2
from fedcore.system.background import in_background
from fedcore.system.run_folder import RunFolder
from participant.client import Participant
from participant.connection import open_connection
from participant.core import Site
from participant.limits import Limits
from tests.integration import kit


def with_regions(centre, name, *regions):
    """The first row gets a region that no other has."""
    header, *rows = (centre.root / f"{name}.csv").read_text().splitlines()
    at = header.split(",").index("region")
    cells = [row.split(",") for row in rows]
    for number, row in enumerate(cells):
        row[at] = regions[number % len(regions)] if number else "Ann Lee"
    (centre.root / f"{name}.csv").write_text("\n".join([header, *map(",".join, cells)]))


def take_part(centre, name):
    data = centre.root / f"{name}.csv"
    with open_connection(centre.root / f"{name}.invite") as connection:

        def prepare(federation):
            samples = load_samples(data, federation.data_schema)
            return Site(name, samples, federation, secret=connection.folder.secret())

        Participant(connection, prepare, Limits(), lambda schema: propose(data, schema)).take_part()


def proposing(puppet, value, column="region"):
    proposal = schema_pb2.Proposal(additions=[schema_pb2.Addition(column=column, value=value)])
    claim = wire.Claim(samples=90, label_counts=[30, 30, 30])
    puppet.stub.Join(wire.JoinRequest(claim=claim, proposal=proposal))


def regions_of(schema):
    return list(next(one for one in schema.columns if one.name == "region").categories)


def test_every_service_and_the_final_model_use_the_sites_categories(new_centre):
    centre = new_centre({"training.rounds": 1, "gan.steps": 5})
    known = regions_of(centre.folder.schema())
    with_regions(centre, "north", "Atoll", "<b>Fjord</b>")
    with_regions(centre, "south", "atoll", "Dune")
    for service in ("gan", "contribution"):
        centre.command("pack", service, "fed", f"--out={service}")
        centre.start(service, folder=RunFolder(centre.root / service))
    centre.invite("north"), centre.invite("south")
    centre.start("coordinator")
    listing = centre.command("join", "north.invite", "--data=north.csv", "--dry-run")
    assert "    column 'region': '<b>Fjord</b>', 'Atoll'\n" in listing
    for site in [
        in_background(lambda name=name: take_part(centre, name)) for name in ("north", "south")
    ]:
        site.result(kit.PATIENCE)

    model = fedmerit.load_model(centre.folder.root)
    assert model.schema == centre.folder.schema()
    assert regions_of(model.schema) == [*known, "<b>Fjord</b>", "Atoll", "Dune"]
    assert RunFolder(centre.root / "gan").schema().provisional
    report = centre.report()
    assert all(site.examined and site.contribution > 0.3 for site in report.sites)
    assert all(one.generated for one in report.exam)
    sent = (centre.root / "north.site/sent.jsonl").read_text()
    kinds = [json.loads(line)["what"] for line in sent.splitlines()]
    assert kinds[:4] == ["counts", "proposal", "counts", "summary"]
    assert "Fjord" in sent and "Ann Lee" not in sent


def test_a_site_that_read_the_earlier_schema_is_sent_back_and_one_that_is_gone_is_given_up(
    new_centre,
):
    settings = {"training.min_sites": 2, "training.offline_seconds": 2, "scoring.rule": "none"}
    centre = new_centre(settings).start()
    older, gone, slow = centre.puppets("older", "gone", "slow")
    ask = wire.GetFederationRequest()
    known = regions_of(slow.stub.GetFederation(ask).data_schema)
    with kit.fails("INVALID_ARGUMENT", "a column that the schema lacks"):
        proposing(gone, "Atoll", column="tier")
    proposing(gone, "Atoll")
    older.join()
    with kit.fails("FAILED_PRECONDITION", "Join before"):
        older.news()
    for late in (slow.join, lambda: proposing(older, "Dune")):
        with kit.fails("FAILED_PRECONDITION", "refined since this site read its data"):
            late()
    for puppet in (older, slow):
        assert regions_of(puppet.stub.GetFederation(ask).data_schema) == [*known, "Atoll"]
        puppet.join()
    assert older.news().cohort == 2
