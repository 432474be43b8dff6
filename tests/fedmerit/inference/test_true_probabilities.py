"""Probabilities, decisions, evaluate and explanations, on networks whose answers are known."""

import csv
import io
import json

import numpy as np
import pytest
from sklearn import metrics
from typer.testing import CliRunner

import fedmerit
from fedcore.messages.schema import Column, ImageShape, Schema
from fedcore.messages.tasks import Architecture
from fedcore.models.model_file import ModelCard, pack_model
from fedcore.models.networks import blank_classifier
from fedmerit.cli.app import app
from fedmerit.inference.explanation import explain_rows

# A number's feature is its asinh. The network's features are debt, income, unused, then the
# region's north, south and other, then its present and missing.
SCHEMA = Schema(
    classes=["good", "late"],
    label="outcome",
    columns=[
        *(Column(name=name, type="number") for name in ("=debt", "income", "unused")),
        Column(
            name="region",
            type="category",
            categories=["north", "south"],
            missing=True,
            commonest="south",
        ),
    ],
)
WEIGHTS = np.float32([[0] * 8, [1, -2, 0, 0.5, -0.5, 0, 0, 0.25]])
SHARES = [0.8, 0.2]
LINEAR = "import torch\nbuild_model = lambda shape, n: torch.nn.Linear(shape[0], n, bias=False)\n"


@pytest.fixture
def save(tmp_path):
    (code := tmp_path / "net.py").write_text(LINEAR)

    def save(**fields):
        fields = {"class_shares": SHARES, "balance_classes": True} | fields
        card = ModelCard(data_schema=SCHEMA, architecture=Architecture(name="custom"), **fields)
        (tmp_path / "model.safetensors").write_bytes(
            b"".join(pack_model({"weight": WEIGHTS}, card))
        )
        return fedmerit.load_model(tmp_path, model_code=code)

    return save


@pytest.fixture
def command(tmp_path, save):
    def command(name, columns, *options):
        save()
        with (data := tmp_path / "data.csv").open("w", newline="") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
        arguments = [name, tmp_path, data, "--model-code", tmp_path / "net.py", *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    return command


def applicants(debt, income, region):
    numbers = {"=debt": debt, "income": income, "unused": np.ones(len(debt))}
    return {name: np.sinh(values) for name, values in numbers.items()} | {"region": region}


def sigmoid(log_odds):
    return 1 / (1 + np.exp(-np.array(log_odds)))


THREE = applicants([-1, 1, 3], [0, 0, 0], ["west"] * 3)


@pytest.mark.parametrize(
    ("fields", "prior", "likeliest", "balanced"),
    [
        ({}, np.log(1 / 4), "good good late", "good late late"),
        ({"balance_classes": False}, 0, "good late late", "late late late"),
    ],
)
def test_the_class_shares_count_once_however_the_model_was_trained(
    save, fields, prior, likeliest, balanced
):
    model = save(**fields)
    for decision, labels in [("likeliest", likeliest), ("balanced", balanced)]:
        predictions = model.predict(THREE, decision=decision)
        assert predictions.probabilities[:, 1] == pytest.approx(sigmoid(prior + np.r_[-1, 1, 3]))
        assert predictions.labels == labels.split()


def test_a_model_without_class_shares_keeps_its_answers_and_says_what_it_lacks(save):
    model = save(class_shares=[])
    assert model.predict(THREE).probabilities[:, 1] == pytest.approx(sigmoid([-1, 1, 3]))
    with pytest.raises(fedmerit.InvalidInput, match="lacks the class shares"):
        model.predict(THREE, decision="balanced")
    with pytest.raises(fedmerit.InvalidInput, match="'likeliest', 'balanced'"):
        model.predict(THREE, decision="fair")


@pytest.mark.parametrize("decision", ["likeliest", "balanced"])
def test_evaluate_measures_what_predict_answers(command, save, decision):
    random = np.random.default_rng(1)
    debt, income = random.normal(size=(2, 400))
    is_late = random.random(400) < sigmoid(debt - 2 * income + np.log(1 / 4))
    columns = applicants(debt, income, ["west"] * 400)
    columns["outcome"] = truth = np.where(is_late, "late", "good")
    predictions, options = save().predict(columns, decision=decision), ["--decision", decision]
    late = predictions.probabilities[:, 1]
    result = json.loads(command("evaluate", columns, "--json", *options))
    expected = {
        "accuracy": metrics.accuracy_score(truth, predictions.labels),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, predictions.labels),
        "auc": metrics.roc_auc_score(is_late, late),
        "log_loss": metrics.log_loss(is_late, late),
        "brier": metrics.brier_score_loss(is_late, late),
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert result["classes"][1]["rate"] == is_late.mean()
    assert result["classes"][1]["mean_probability"] == pytest.approx(late.mean())
    assert save().evaluate(columns, decision=decision).model_dump() == result
    text = command("evaluate", columns, *options)
    assert f"{expected['auc']:.4f}" in text and "probability of class 'late'" in text


def test_evaluate_takes_one_class_but_needs_labels(command, save):
    assert "only one class" in command("evaluate", THREE | {"outcome": ["late"] * 3})
    with pytest.raises(fedmerit.InvalidInput, match="no column 'outcome'"):
        save().evaluate(THREE)


def test_a_linear_model_is_explained_by_its_terms(command):
    columns = applicants([3, -1], [-0.75, 0], ["North", ""])
    late, good = csv.DictReader(io.StringIO(command("predict", columns, "--explain")))

    def reasons(row):
        return [
            (row[f"reason_{n}"], row[f"direction_{n}"], pytest.approx(float(row[f"effect_{n}"])))
            for n in range(1, 5)
        ]

    nothing = ("", "", 0)
    assert reasons(late) == [
        ("'=debt", "for", 3),
        ("income", "for", 1.5),
        ("region", "for", 1),
        nothing,
    ]
    assert reasons(good) == [("'=debt", "for", 1), ("region", "against", -0.75), nothing, nothing]
    _, row = csv.DictReader(
        io.StringIO(command("predict", columns, "--explain-class=LATE", "--reasons=1"))
    )
    assert (row["prediction"], row["direction_1"], "reason_2" in row) == ("good", "against", False)
    parts = sum(float(row[name]) for name in ("typical_log_odds", "effect_1", "other_effects"))
    assert sigmoid(parts) == pytest.approx(float(row["probability_late"]), abs=1e-6)


def explained(log_odds, features):
    columns = [Column(name=f"x{at}", type="number") for at in range(features.shape[1])]
    return explain_rows(
        lambda rows: np.stack([0 * rows[:, 0], log_odds(rows.T)], axis=1),
        Schema(classes=["a", "b"], columns=columns),
        features,
        np.ones(len(features), int),
    ).effects


def test_what_columns_do_together_is_shared_equally():
    x = np.random.default_rng(1).normal(size=(5, 60)).astype(np.float32)
    expected = np.zeros_like(x)
    expected[:, [3, 40]] = (x[:, 3] * x[:, 40] / 2)[:, None]
    assert explained(lambda x: x[3] * x[40], x) == pytest.approx(expected, abs=1e-6)
    expected[:, :4] = (x[:, :4].prod(axis=1) / 4)[:, None]
    assert explained(lambda x: x.prod(axis=0), x[:, :4]) == pytest.approx(expected[:, :4], abs=1e-6)


def test_effects_add_up_for_a_real_network_and_depend_on_no_other_row():
    schema = SCHEMA.model_copy(update={"classes": ["a", "b", "c"]})
    card = ModelCard(
        data_schema=schema,
        architecture=Architecture(),
        class_shares=[0.5, 0.3, 0.2],
        balance_classes=True,
    )
    model = fedmerit.Model(card, blank_classifier(schema, card.architecture))
    columns = applicants(*np.random.default_rng(1).normal(size=(2, 30)), ["north", "", "x"] * 10)
    predictions = model.predict(columns, explain="c")
    explanation = predictions.explanation
    total = explanation.typical + explanation.effects.sum(axis=1)
    assert sigmoid(total) == pytest.approx(predictions.probabilities[:, 2], abs=1e-6)
    alone = model.predict({name: cells[7:8] for name, cells in columns.items()}, explain="c")
    assert alone.explanation.effects[0] == pytest.approx(explanation.effects[7], abs=1e-6)


def test_what_cannot_be_explained_is_refused(save):
    with pytest.raises(fedmerit.InvalidInput, match="Did you mean 'late'"):
        save().predict(THREE, explain="lat")
    schema = Schema(classes=["a", "b"], image=ImageShape(height=8, width=8, channels=1))
    model = fedmerit.Model(ModelCard(data_schema=schema, architecture=Architecture()), None)
    with pytest.raises(fedmerit.InvalidInput, match="this model takes images"):
        model.predict("photos", explain=True)
