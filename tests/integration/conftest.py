import importlib
import logging
from contextlib import ExitStack, chdir
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from fedcore.rpc.client import connect
from fedcore.security.identity import SERVICES, Identity
from fedcore.security.invite import Invite
from fedcore.stubs import operator_pb2, operator_pb2_grpc
from fedcore.system.locks import exclusive
from fedcore.system.run_folder import RunFolder
from fedmerit.cli.app import app
from fedmerit.cli.commands.centre.serve import PACKAGES
from tests.integration import kit


class Centre:
    """The central services on real sockets, inside the test's process."""

    def __init__(self, root, held, settings):
        self.root, self.folder, self._held = root, RunFolder(root / "fed"), held
        kit.write_tables(root, seed=150, test=100, north=200, south=150)
        options = kit.set_options(kit.SMALL | kit.local_ports() | settings)
        data = ["--seed-data=seed.csv", "--test-data=test.csv", "--label=tier"]
        self.command("init", "fed", *data, *options)
        self.network = self.folder.settings().network
        self.operator = operator_pb2_grpc.OperatorServiceStub(self.channel("coordinator"))

    def start(self, *services, folder=None):
        for service in reversed(services or SERVICES):
            if service == "coordinator":
                self._held.enter_context(exclusive(self.folder.lock_of("store"), None))
            server = importlib.import_module(f"{PACKAGES[service]}.service").start(
                folder or self.folder
            )
            self._held.callback(server.stop, None)
        return self

    def command(self, *arguments):
        # A command may send the logs to the runner's stream, which is closed after it.
        with chdir(self.root), patch.object(logging.root, "handlers", []):
            done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    def channel(self, service, identity=None):
        identity = identity or Identity.load(self.folder.tls / "operator")
        return self._held.enter_context(connect(self.network.address(service), service, identity))

    def invite(self, site, *options):
        self.command("invite", "fed", *options, "--", site)
        return Invite.load(self.root / f"{site}.invite")

    def puppets(self, *sites):
        puppets = [kit.Puppet(self.invite(site)) for site in sites]
        for puppet in puppets:
            self._held.enter_context(puppet.channel)
        return puppets

    def status(self):
        return self.operator.GetStatus(operator_pb2.GetStatusRequest()).status

    def report(self):
        return self.operator.GetReport(operator_pb2.GetReportRequest())


@pytest.fixture
def new_centre(tmp_path_factory):
    with ExitStack() as held:
        yield lambda settings={}: Centre(tmp_path_factory.mktemp("centre"), held, settings)


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    """One whose run never starts."""
    with ExitStack() as held:
        yield Centre(tmp_path_factory.mktemp("centre"), held, {"training.min_sites": 1000}).start()
