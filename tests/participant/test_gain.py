"""A site's own work: what it sends is as without a holdout, and what it measures is fair."""

import numpy as np
import pytest

import fedmerit
from fedcore.data import infer_schema, load_samples
from fedcore.evaluation.sums import log_losses
from fedcore.messages.gain import GainTask
from fedcore.messages.tasks import Architecture, Federation, Recipe, Task, TaskId
from fedcore.models.networks import blank_classifier
from fedcore.models.state_dict import get_state
from fedcore.models.tensors import serialise
from fedcore.samples import Samples
from fedcore.training.device import seeded
from participant.core import Site
from participant.gain_files import GainFiles

RECIPE = Recipe(
    optimiser="adam", learning_rate=0.003, batch_size=64, epochs=1, balance_classes=True
)


@pytest.fixture(scope="module")
def federation(customer_table):
    schema = infer_schema([customer_table], label="tier")
    network = Architecture(name="plain")
    return Federation(data_schema=schema, architecture=network, holdout=0.3, max_holdout=2000)


@pytest.fixture(scope="module")
def samples(customer_table, federation):
    return load_samples(customer_table, federation.data_schema)


@pytest.fixture(scope="module")
def first(federation):
    with seeded(0):
        return get_state(blank_classifier(federation.data_schema, federation.architecture, None))


def site_of(samples, federation, rows=1000, **terms):
    own = samples.take(np.arange(rows))
    return Site("north", own, federation.model_copy(update=terms), secret=b"secret")


def task(kind, **recipe):
    recipe = RECIPE.model_copy(update=recipe)
    return Task(id=TaskId(round=1, kind=kind), start_model="", seed=1, recipe=recipe)


def gain_task(samples):
    shares = (np.bincount(samples.labels) / len(samples)).tolist()
    hashes = {"first_model": "0" * 64, "joint_model": "1" * 64}
    return GainTask(**hashes, model_bytes=0, recipe=RECIPE, rounds=2, class_shares=shares)


def test_a_holdout_changes_neither_the_claim_nor_the_audit_model(samples, federation, first):
    held, whole = site_of(samples, federation), site_of(samples, federation, holdout=0)
    assert held.claim() == whole.claim().model_copy(update={"holdout_samples": 300})
    audits = [site.perform(task("audit", steps=10), first) for site in (held, whole)]
    assert serialise(audits[0]) == serialise(audits[1])


def test_a_round_learns_nothing_from_the_holdout(samples, federation, first):
    site = site_of(samples, federation)
    own = samples.take(np.arange(1000))
    is_held = np.isin(own.feature_hashes, site.split.holdout.feature_hashes)
    relabelled = Samples(own.features, (own.labels + is_held) % 3)
    models = [one.perform(task("train"), first) for one in (site, site_of(relabelled, federation))]
    assert serialise(models[0]) == serialise(models[1])


def test_a_joint_model_that_knows_more_is_a_gain_and_needs_no_copy(samples, federation, first):
    others = site_of(samples.take(np.arange(1000, 12_000)), federation, 11_000, holdout=0)
    joint = others.perform(task("train", epochs=3), first)
    findings = site_of(samples, federation).measure_gain(gain_task(samples), first, joint)
    assert findings.gain.log_loss.difference < 0
    assert findings.gain.accuracy.alone > 0.7
    assert findings.fine_tuned is None


def test_a_poor_joint_model_is_told_and_its_copy_predicts_better(
    customer_table, samples, federation, first, tmp_path
):
    site, terms, files = site_of(samples, federation), gain_task(samples), GainFiles(tmp_path)
    own = files.save(site.measure_gain(terms, first, first), terms, site.claim(), federation)
    assert own.verdict == "training alone is better"
    answers = fedmerit.load_model(files.fine_tuned_file).predict(customer_table).probabilities
    assert log_losses(answers, samples.labels)[1000:].mean() < own.log_loss.joint - 0.05
    assert files.known(terms, site.claim()) == own
    assert not files.known(terms.model_copy(update={"joint_model": "2" * 64}), site.claim())
    assert not files.known(terms, site_of(samples, federation, 900).claim())
