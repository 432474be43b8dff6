"""export --columns: onnxruntime, given the cells as they are, answers as predict does."""

import json
import random
import unicodedata
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pytest
from onnx import TensorProto, helper

import fedmerit
from fedcore.data import names
from fedcore.data.tables.dates import read_dates
from fedcore.data.tables.table import MISSING, MISSING_VALUES, Table
from fedcore.messages.schema import Column, ImageShape, Schema
from fedcore.messages.tasks import Architecture
from fedcore.models.model_file import ModelCard
from fedcore.models.networks import blank_classifier
from fedmerit.inference.onnx import dates
from fedmerit.inference.onnx.graph import OPSET, Graph
from fedmerit.inference.onnx.spellings import spellings
from tests.fedmerit.inference.runtime import onnx_session

CATEGORIES = [
    *(
        "New York",
        "Zürich",
        "Straße",
        "İzmir",
        "Việt Nam",
        "ΟΔΟΣ",
        "北京",
        "서울",
        "ガス",
        "A-",
        "A",
    ),
    *(
        "1-2",
        "12",
        "1.5",
        "1.10",
        "-3",
        "007",
        "0",
        "<=50K",
        "it's",
        "a.*(b",
        "½ day",
        "office",
        "Sofía",
        "D\u00b4Angelo",
        "Maßstab",
        "…" * 30,
    ),
]
MISSING_CELLS = [*sorted(MISSING), " N/A ", "NULL", "NaN"]
DATE_FORMS = [
    *("%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%d %H:%M:%S+05:30", "%Y%m%d"),
    *(
        "%Y-%m-%dT%H:%M:%S-0800",
        "%d.%m.%Y",
        "%d %b %Y",
        "%A, %B %d, %Y %I:%M\u202f%p",
        " %d-%b-%Y ",
    ),
    "%Y年%m月%d日",
]
DAYS = {"knee": 20_000, "center": 0.87, "scale": 0.002}
SCHEMA = Schema(
    classes=["a", "b", "c"],
    columns=[
        Column(name="ID", type="ignored"),
        Column(name="Amount, €", type="number", knee=30, center=4, scale=2, missing=True),
        Column(name="probabilities", type="number", knee=1e-300, center=690, scale=50),
        Column(name="_city", type="category", categories=CATEGORIES, missing=True),
        Column(name="features", type="category", categories=["yes", "no"]),
        Column(name="rare", type="category", missing=True),
        Column(name="joined", type="date", missing=True, **DAYS),
        Column(name="left", type="date", **DAYS),
    ],
)


def respelt(name, draw):
    """Some changes keep the name, and others make it another."""
    changes = [
        str.upper,
        str.lower,
        str.title,
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: "".join(chr(ord(c) + 0xFEE0) if "!" <= c <= "~" else c for c in text),
        lambda text: text.replace(" ", draw.choice(["_", "-", "", " - ", "\u00a0"])),
        lambda text: text.replace("-", "–").replace("'", "\u2019").replace("fi", "\ufb01"),
        lambda text: text.replace(".", ","),
        lambda text: draw.choice([" ", "\t", '"', "0", "+", "-"]) + text,
        lambda text: text + draw.choice([" ", "\n", '"', ".0", ",00", ".000", "0", "s", "-"]),
        lambda text: (
            text[: (at := draw.randint(0, len(text)))] + draw.choice(" _-\u200bx") + text[at:]
        ),
    ]
    for change in draw.sample(changes, draw.randint(0, 2)):
        name = change(name)
    return name


def table(draw, rows, slashed):
    def sometimes(missing, cell):
        return [draw.choice(missing) if draw.random() < 0.15 else cell() for _ in range(rows)]

    def number():
        return draw.choice([-1, 0, 1, 1, 1]) * 10 ** draw.uniform(-3, 7)

    def date():
        moment = datetime(2022, 1, 1) + timedelta(days=draw.uniform(0, 800))
        return draw.choice([str, str.upper])(moment.strftime(draw.choice([*DATE_FORMS, slashed])))

    return {
        "Amount, €": sometimes([np.nan], number),
        "probabilities": sometimes([np.nan], number),
        "_city": sometimes(MISSING_CELLS, lambda: respelt(draw.choice(CATEGORIES), draw)),
        "features": sometimes(MISSING_CELLS, lambda: draw.choice(["Yes", "NO ", "maybe"])),
        "rare": sometimes(MISSING_CELLS, lambda: draw.choice(CATEGORIES)),
        "joined": sometimes([*sorted(MISSING_VALUES), " None "], date),
        "left": sometimes([""], date),
    }


def model_of(schema):
    card = ModelCard(
        data_schema=schema,
        architecture=Architecture(),
        class_shares=[0.7, 0.2, 0.1],
        balance_classes=True,
    )
    return fedmerit.Model(card, blank_classifier(schema, card.architecture).eval())


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model = model_of(SCHEMA)
    graph, about = model.export(tmp_path_factory.mktemp("onnx") / "model.onnx", columns=True)
    inputs, session = json.loads(about.read_text())["inputs"], onnx_session(graph)

    def serve(columns):
        return session.run(None, {name: np.array(columns[inputs[name]]) for name in inputs})[0]

    return model, graph, serve


def test_the_graph_has_standard_operators_only(exported):
    onnx.checker.check_model(graph := onnx.load(exported[1]), full_check=True)
    assert {node.domain for node in graph.graph.node} == {""}


@pytest.mark.parametrize("slashed", ["%d/%m/%Y", "%m/%d/%Y %H:%M"])
def test_raw_columns_give_the_probabilities_of_predict(exported, slashed):
    model, _, serve = exported
    columns = table(random.Random(slashed), 1500, slashed)
    expected = model.predict(columns).probabilities
    assert np.ptp(expected[:, 0]) > 0.01
    np.testing.assert_allclose(serve(columns), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        *(
            ("left", date)
            for date in ("soon", "2023-02-29", "2024-13-01", "1 Jan 24", "01/02/2024")
        ),
        *(("joined", date) for date in ("2024-01-00", "2024-01-01 25:00", "2024-01-01 10:60")),
        ("Amount, €", np.inf),
    ],
)
def test_a_cell_that_predict_refuses_gives_nan_in_its_row_alone(exported, column, cell):
    model, _, serve = exported
    columns = table(random.Random(1), 3, "%Y-%m-%d")
    expected = model.predict(columns).probabilities
    columns[column][1], expected[1] = cell, np.nan
    with pytest.raises(fedmerit.InvalidInput):
        model.predict(columns)
    np.testing.assert_allclose(serve(columns), expected, atol=1e-6, rtol=0)


def run_on(cells, build):
    outputs = build(graph := Graph("_"))
    whole = helper.make_graph(
        graph.nodes,
        "part",
        [helper.make_tensor_value_info("cells", TensorProto.STRING, [None])],
        list(map(helper.make_empty_tensor_value_info, outputs)),
        graph.constants,
    )
    model = helper.make_model_gen_version(whole, opset_imports=[helper.make_opsetid("", OPSET)])
    return onnx_session(model.SerializeToString()).run(None, {"cells": cells})


def test_dates_of_any_century_are_read_to_the_millisecond():
    draw = random.Random(1)
    moments = [datetime(1000, 1, 1) + timedelta(days=draw.uniform(0, 3e6)) for _ in range(2000)]
    moments += [datetime(year, 3, 1) - timedelta(hours=1) for year in (1900, 2000, 2023, 2024)]
    cells = [moment.strftime(draw.choice(DATE_FORMS)) for moment in moments]
    days, _ = run_on(cells, lambda graph: dates.read_dates(graph, "cells"))
    expected = read_dates(Table(Path(), {"day": pa.array(cells)}, np.arange(len(cells))), "day")
    np.testing.assert_allclose(days, expected, atol=1e-8, rtol=0)


def test_a_pattern_matches_the_spellings_that_have_its_key():
    draw, known = random.Random(1), [*CATEGORIES, *sorted(MISSING)]
    cells = [respelt(name, draw) for name in known for _ in range(100)]
    found = run_on(cells, lambda graph: [graph.matches("cells", spellings(name)) for name in known])
    wrong = {
        (name, cell)
        for name, matches in zip(known, found, strict=True)
        for cell, match in zip(cells, matches, strict=True)
        if match != (names.key(cell) == names.key(name))
    }
    assert not wrong


def test_images_have_no_columns(tmp_path):
    schema = Schema(classes=list("abc"), image=ImageShape(height=8, width=8, channels=1))
    with pytest.raises(fedmerit.InvalidInput, match="no columns"):
        model_of(schema).export(tmp_path / "model.onnx", columns=True)
