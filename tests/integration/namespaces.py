"""Six hosts that share only a network: `make test-namespaces`, as root on Linux.

Each has a network namespace, and a mount namespace in which the others' folders do not exist.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.integration import kit

ROOT = Path(__file__).parents[2]
BINARY = ROOT / "dist" / "fedmerit-participant"
HOSTS = ["coordinator", "contribution", "gan", "north", "south", "east", "proxy"]
IP = {host: f"10.99.0.{number}" for number, host in enumerate(HOSTS, 1)}
PREFIX = f"fm{os.getpid()}-"
PROXY = """
import signal, sys
from tests.integration.kit import http_proxy
with http_proxy(*sys.argv[1:]) as (port, tunnels):
    print(port, flush=True)
    signal.pause()
"""
# The host's own folder is put where all of them were, which hides the rest.
ISOLATE = 'mount --bind "$1/$2" "$1" && cd "$1" && shift 2 && exec "$@"'


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


@pytest.fixture
def network():
    """A switch in a namespace of its own, so the machine's network is untouched."""
    with ExitStack() as held:
        for name in ("switch", *HOSTS):
            ip("netns", "add", PREFIX + name)
            held.callback(ip, "netns", "delete", PREFIX + name)
        switch = ("-n", f"{PREFIX}switch", "link")
        ip(*switch, "add", "br0", "up", "type", "bridge")
        for host in HOSTS:
            ip(*switch, "add", host, "type", "veth", "peer", "eth0", "netns", PREFIX + host)
            ip(*switch, "set", host, "master", "br0", "up")
            ip("-n", PREFIX + host, "address", "add", f"{IP[host]}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                ip("-n", PREFIX + host, "link", "set", device, "up")
        ip("-n", f"{PREFIX}east", "route", "add", "prohibit", IP["coordinator"])
        yield


def test_a_federation_across_namespaces(network, tmp_path):
    hosts = tmp_path / "hosts"
    kit.write_tables(tmp_path, seed=200, test=500, north=900, south=600, east=300)
    settings = kit.SMALL | {
        "training.rounds": 3,
        "network.host": "0.0.0.0",
        "network.advertise": IP["coordinator"],
        "network.contribution_host": IP["contribution"],
        "network.gan_host": IP["gan"],
    }
    data = ["--seed-data=seed.csv", "--test-data=test.csv", "--label=tier"]
    kit.fedmerit("init", "fed", *data, *kit.set_options(settings), cwd=tmp_path)
    for service in HOSTS[:3]:
        kit.fedmerit("pack", service, "fed", f"--out=hosts/{service}", cwd=tmp_path)
    for site in HOSTS[3:6]:
        kit.fedmerit("invite", "hosts/coordinator", site, f"--out=hosts/{site}", cwd=tmp_path)
        shutil.move(tmp_path / f"{site}.csv", hosts / site)
    shutil.rmtree(tmp_path / "fed")
    for name in ("seed.csv", "test.csv"):
        (tmp_path / name).unlink()
    (hosts / "proxy").mkdir()
    shutil.copy(BINARY, hosts / "north")

    began = time.monotonic()
    subprocess.run([BINARY, "--help"], env={"PATH": ""}, check=True, capture_output=True)
    start_seconds = time.monotonic() - began

    with ExitStack() as held:

        def start(host, *command, log=None):
            inside = ["ip", "netns", "exec", PREFIX + host, "sh", "-c", ISOLATE, "-", hosts, host]
            return held.enter_context(
                kit.started([*inside, *command], tmp_path, log or f"{host}.log")
            )

        def join(site):
            return ["join", f"{site}.invite", f"--data={site}.csv", "--threads=1"]

        for service in HOSTS[:3]:
            start(service, *kit.FEDMERIT, "serve", service, ".")
        target = f"{IP['coordinator']}:7450"
        python = ["env", f"PYTHONPATH={ROOT}", sys.executable]
        proxy = start("proxy", *python, "-c", PROXY, target, IP["proxy"])
        url = f"http://{IP['proxy']}:{int(kit.eventually(proxy.output))}"
        sites = [
            start("north", "env", "-i", "PATH=/nowhere", f"./{BINARY.name}", *join("north")),
            start("south", *kit.FEDMERIT, *join("south")),
            start("east", "env", f"HTTPS_PROXY={url}", *kit.FEDMERIT, *join("east")),
        ]
        for site in sites:
            kit.succeeds(site)
        check = ["verify", "north.site/statement.json"]
        kit.succeeds(start("north", "env", "-i", f"./{BINARY.name}", *check, log="verify.log"))
        for service in HOSTS[:3]:
            kit.succeeds(start(service, *kit.FEDMERIT, "health", service, ".", log="health.log"))

    report = json.loads((hosts / "coordinator/report.json").read_text())
    assert [site["rounds_accepted"] for site in report["sites"]] == [3, 3, 3]
    assert all(site["contribution"] > 0 for site in report["sites"])
    model = (hosts / "coordinator/model.safetensors").read_bytes()
    for site in HOSTS[3:6]:
        assert (hosts / site / f"{site}.site/model.safetensors").read_bytes() == model
    print(
        f"\nBinary: {BINARY.stat().st_size / 1e6:.0f} MB, starts in {start_seconds:.1f} s. "
        f"Test accuracy: {report['model']['test_accuracy']:.1%}."
    )
