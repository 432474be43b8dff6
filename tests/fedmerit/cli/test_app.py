"""Commands are imported only when they run."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from deploy import build_binary, partner_cli
from fedcore.errors import InvalidInput
from fedmerit.cli.app import app
from fedmerit.cli.commands import COMMANDS


def modules_loaded_by(*lines):
    script = "\n".join([*lines, "import sys; print(*sys.modules)"])
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_loads_and_has_its_help(name):
    done = CliRunner().invoke(app, [name, "--help"], catch_exceptions=False)
    text = " ".join(done.stdout.split())
    assert done.exit_code == 0 and COMMANDS[name].help in text
    assert "Arguments:" in text or "Commands:" in text


@pytest.mark.parametrize(
    "name",
    ["run", "simulate", "demo", "init", "up", "serve", "join", "predict", "evaluate", "export"],
)
def test_every_command_that_computes_takes_a_device(name):
    with pytest.raises(InvalidInput, match="should be auto, cpu, cuda or cuda:N"):
        CliRunner().invoke(app, [name, "--device=gpu"], catch_exceptions=False)


def test_a_misspelt_command_gets_a_suggestion():
    assert "Did you mean 'simulate'" in CliRunner().invoke(app, ["simulat"]).output


def test_the_help_imports_no_command():
    loaded = modules_loaded_by(
        "from fedmerit.cli.app import app", "app(['--help'], standalone_mode=False)"
    )
    assert not {name for name in loaded if name.startswith("fedmerit.cli.commands.")}
    assert not {"torch", "numpy", "pydantic", "grpc", "rich"} & loaded


def test_the_binary_bundles_its_commands_and_what_they_import():
    modules = {COMMANDS[name].module for name in partner_cli.NAMES}
    assert modules == set(build_binary.COMMAND_MODULES)
    loaded = modules_loaded_by(*(f"import fedmerit.cli.commands.{name}" for name in modules))
    absent = {name.replace("-", "_") for name in build_binary.NOT_INSTALLED - {"torch"}}
    assert not loaded & {*absent, *build_binary.NOT_BUNDLED}
