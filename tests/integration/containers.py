"""The Docker steps of docs/deployment.md, as they stand there: `make test-containers`."""

import csv
import os
import re
import subprocess
import urllib.error
import urllib.request
from decimal import Decimal
from pathlib import Path

import pytest

from tests.integration import kit

ROOT = Path(__file__).parents[2]
SECTION = (ROOT / "docs/deployment.md").read_text().partition("\n## Docker\n")[2]
BUILD, PREPARE, START, FINISH = re.findall(r"```sh\n(.*?)```", SECTION, re.DOTALL)
CENTRE = ("coordinator", "contribution", "gan")


def test_the_tutorials_federation_finishes_in_containers(tmp_path):
    subprocess.run(["bash", "-euc", BUILD], cwd=ROOT, check=True)
    kit.write_tables(tmp_path, seed=200, test=500, north=3000, south=1000, east=400)
    define = PREPARE.partition("\n\n")[0] + "\n"
    owner = ""
    if os.getuid() == 0:  # root could read the folders, whoever owned them
        subprocess.run(["chown", "-R", "4321:4321", tmp_path], check=True)
        owner = "id() { echo 4321; }\n"

    kit.shell(owner + PREPARE, tmp_path)
    assert kit.shell(owner + define + START, tmp_path).split()[-3:] == ["0", "0", "0"]
    try:
        for part in CENTRE:
            kit.shell(f"docker exec {part} fedmerit health {part} .", tmp_path)
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        link = (tmp_path / "coordinator/dashboard.link").read_text().strip()
        assert b"north" in browser.open(link).read()
        with pytest.raises(urllib.error.HTTPError, match="403"):
            browser.open("http://127.0.0.1:7453/")
    finally:
        output = kit.shell(owner + define + FINISH, tmp_path)

    (table,) = (tmp_path / "payout").glob("*.csv")
    rows = csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines())
    paid = {row["site"]: Decimal(row["paid"]) for row in rows}
    assert sum(paid.values()) == 100_000 and paid["north"] > paid["south"] > paid["east"] > 0
    assert "is your federation's" in output
    model = (tmp_path / "coordinator/model.safetensors").read_bytes()
    assert (tmp_path / "east/east.site/model.safetensors").read_bytes() == model
