"""A learning rate that is too high, as the operator and the partners meet it."""

import json
from contextlib import ExitStack

from tests.integration import kit


def test_the_operator_lowers_the_rate_and_the_same_sites_go_on(tmp_path):
    kit.write_tables(tmp_path, seed=150, test=200, north=400, south=300)
    settings = {"training.learning_rate": 50.0, "training.optimiser": "sgd", "training.rounds": 6}
    options = kit.set_options(kit.SMALL | kit.local_ports() | settings)
    data = ["--seed-data=seed.csv", "--test-data=test.csv", "--label=tier"]
    kit.fedmerit("init", "fed", *data, *options, cwd=tmp_path)
    kit.fedmerit("invite", "fed", "north", "south", cwd=tmp_path)
    with ExitStack() as held:

        def start(name, *arguments):
            command = [*kit.FEDMERIT, *arguments]
            return held.enter_context(kit.started(command, tmp_path, f"{name}.log"))

        sites = [
            start(name, "join", f"{name}.invite", f"--data={name}.csv", "--threads=1")
            for name in ("north", "south")
        ]
        failure = kit.fedmerit("up", "fed", cwd=tmp_path, code=1).stderr
        assert "training.learning_rate = 50 is too high" in failure
        assert not (tmp_path / "fed/model.safetensors").exists()
        file = tmp_path / "fed/federation.toml"
        file.write_text(file.read_text().replace("learning_rate = 50.0", "learning_rate = 0.05"))
        start("up", "up", "fed")
        for site in sites:
            kit.succeeds(site)
    report = json.loads((tmp_path / "fed/report.json").read_text())
    assert [site["rounds_accepted"] for site in report["sites"]] == [6, 6]
    assert report["rounds"][-1]["test_accuracy"] > 0.6
    kit.fedmerit("verify", "north.site/statement.json", cwd=tmp_path)
