"""A cheat from a user's Python file."""

import re
from pathlib import Path

import numpy as np
import pytest

import fedmerit
from fedcore.errors import FedmeritError, InvalidInput
from fedcore.messages.tasks import Recipe, Task, TaskId
from fedcore.models.state_dict import get_state
from fedcore.settings.file import parse_settings
from fedmerit.launch.prepare import prepared
from fedmerit.simulation.attacks.behaviours import SiteFactory, rehearse

ROOT = Path(__file__).parents[3]
RECIPE = Recipe(optimiser="adam", learning_rate=0.003, batch_size=32, epochs=1)
TASK = Task(id=TaskId(round=1, kind="train"), start_model="", seed=1, recipe=RECIPE)


def federation(table, **cheat):
    return {
        "task": {"label": "tier"},
        "training": {"rounds": 1, "random_seed": 1},
        "scoring": {"audit_steps": 50, "samples_per_class": 0},
        "split": {"data": table},
        "groups": [
            {"name": "honest", "samples": 300},
            {"name": "cheat", "samples": 300, "behaviour": "custom", **cheat},
        ],
    }


@pytest.fixture
def build(customer_table, tmp_path):
    """The cheat with this code, and a model for it to start from."""

    def built(code):
        (tmp_path / "cheat.py").write_text(code)
        requested = parse_settings(federation(customer_table, code="cheat.py"), tmp_path)
        with prepared(requested, tmp_path / "run") as folder:
            terms = folder.settings().federation(folder.schema())
            cheat = rehearse(folder, folder.settings(), "cheat", terms)
        return cheat, get_state(SiteFactory(terms, None, 0).new_model())

    return built


def test_the_example_is_found_out_and_ends_alike_with_and_without_processes(
    customer_table, tmp_path
):
    code = ROOT / "examples/custom_cheat.py"
    document = federation(customer_table, code=code, agreed_samples=3000)
    simulated = fedmerit.simulate(document, tmp_path / "simulated")
    cheat, honest = simulated.sites
    assert (cheat.samples_credited, cheat.rounds_accepted) == (3000, 1)
    assert "more repeats than its client reported" in cheat.reason
    assert cheat.contribution < 3 * honest.contribution
    run = fedmerit.run(document, tmp_path / "run")
    assert (run.model, run.sites) == (simulated.model, simulated.sites)


def test_what_the_file_leaves_out_is_honest_and_its_changes_reach_nobody_else(build):
    cheat, start = build(
        "def claim(site):\n"
        "    return site.claim() | {'samples': 7}\n"
        "def upload(site, task, start):\n"
        "    for array in start.values():\n"
        "        array[...] = site.random.random()\n"
        "    return start\n"
    )
    before = {name: array.copy() for name, array in start.items()}
    assert (cheat.claim().samples, sum(cheat.claim().label_counts)) == (7, 300)
    first, again = cheat.perform(TASK, start), cheat.perform(TASK, start)
    later = cheat.perform(TASK.model_copy(update={"id": TaskId(round=2, kind="train")}), start)
    np.testing.assert_equal((first, start), (again, before))
    assert first["hidden.bias"][0] != later["hidden.bias"][0]


def test_the_manuals_cheat_trains_on_less_except_in_audits(build):
    page = (ROOT / "docs/simulation.md").read_text("utf-8")
    cheat, start = build(re.search(r"```python\n(def upload.*?)```", page, re.DOTALL)[1])
    audit = TASK.model_copy(update={"id": TaskId(round=1, kind="audit")})
    lazy, whole = (
        np.abs(cheat.perform(task, start)["hidden.weight"] - start["hidden.weight"]).max()
        for task in (TASK, audit)
    )
    assert lazy == pytest.approx(RECIPE.learning_rate, rel=0.01) and whole > 5 * lazy


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("\ndef upload(", "(cheat.py, line 2)"),
        ("\nimport absent", "cheat.py, line 2: the cheat could not be loaded"),
        ("def uplaod(): pass", "cheat.py defines none of a cheat's functions"),
        ("def claim(site):\n    1 / 0", "cheat.py, line 2: the cheat failed. ZeroDivisionError"),
        ("def claim(site):\n    exit()", "cheat.py, line 2: the cheat failed. SystemExit"),
        ("def samples(site):\n    site.labels[0] = 1", "line 2: the cheat failed. ValueError"),
        ("def claim(site):\n    site.with_samples([1], [0])", "line 2: the cheat failed. Value"),
        ("\ndef claim(): pass", "line 2: `claim` should take the arguments (site)"),
        ("\ndef claim(site): return {'samples': 0}", "line 2: what `claim` returned"),
        ("\ndef samples(site): pass", "line 2: what `samples` returned"),
        ("def samples(site): return site.features, site.labels + 1", "from 0 to 2"),
        ("\ndef upload(site, task, start): pass", "line 2: what `upload` returned"),
        ("def upload(site, task, start): return {'a': 'b'}", "line 1: what `upload` returned"),
    ],
)
def test_an_error_names_the_file_and_the_line(build, code, words):
    with pytest.raises(InvalidInput, match=re.escape(words)):
        cheat, start = build(code)
        cheat.claim()
        cheat.perform(TASK, start)


@pytest.mark.parametrize(
    ("cheat", "words"),
    [
        ({}, "need each other"),
        ({"code": __file__, "behaviour": "scale"}, "need each other"),
        ({"code": "absent.py"}, "there is no file at"),
    ],
)
def test_the_behaviour_needs_its_file(customer_table, tmp_path, cheat, words):
    with pytest.raises(InvalidInput, match=words):
        parse_settings(federation(customer_table, **cheat), tmp_path)


def test_a_summary_that_the_coordinator_refuses_stops_the_run_and_names_the_site(
    customer_table, tmp_path
):
    (code := tmp_path / "cheat.py").write_text("def summary(site, feature_map): return {'a': [1]}")
    with pytest.raises(FedmeritError, match=r"cheat was not allowed to join.*wrong tensors"):
        fedmerit.simulate(federation(customer_table, code=code), tmp_path / "run")


def test_a_cheat_may_change_its_sums(build):
    code = "def sums(site, task, model):\n    return site.sums(task, model) | {'log_loss': 0.5}"
    cheat, start = build(code)
    sums = cheat.evaluate(TASK, start)
    assert (sums.count, sums.log_loss) == (30, 0.5)
