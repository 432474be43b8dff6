"""A table's encoding as standard ONNX operators, in front of the network."""

from itertools import count

import numpy as np
import onnx
from onnx import TensorProto, helper

from fedcore.data.tables.table import MISSING
from fedcore.messages.schema import CLIP, Column, Schema
from fedmerit.inference.onnx.dates import read_dates
from fedmerit.inference.onnx.graph import Graph
from fedmerit.inference.onnx.spellings import spellings

COLUMNS_ENCODING = (
    "Each of `inputs` takes one column, as a vector with a value for each sample. A number is a "
    "double, NaN if it is missing, without a currency sign; a percentage is a fraction: 12% is "
    "0.12. A category or a date is a string, as the table has it, and empty if it is missing. "
    "A sample with an infinite number, or with a date that cannot be read, gets NaN probabilities."
)


def input_columns(schema: Schema, output: str) -> dict[str, Column]:
    """By the name of their input, which is their own unless the output has it."""
    taken = {output, *(column.name for column in schema.used_columns)}
    spare = next(name for name in ("input_" * n + output for n in count()) if name not in taken)
    return {spare if one.name == output else one.name: one for one in schema.used_columns}


def with_columns(network: onnx.ModelProto, schema: Schema) -> onnx.ModelProto:
    output = network.graph.output[0].name
    columns = input_columns(schema, output)
    # No column's name may be that of a value inside the graph.
    prefixes = ("_" * length for length in count(1))
    prefix = next(one for one in prefixes if not any(name.startswith(one) for name in columns))
    model = onnx.compose.add_prefix(network, f"{prefix}network_")
    inner, graph = model.graph, Graph(prefix)
    parts = [_encode(graph, name, column) for name, column in columns.items()]
    features = graph.op("Concat", *(block for blocks in parts for block in blocks), axis=1)
    # A network may turn NaN into a number, so such rows go round it.
    is_unread = graph.op("IsNaN", features)
    known = graph.op("Where", is_unread, 0.0, features)
    graph.op("Cast", known, to=TensorProto.FLOAT, output=inner.input[0].name)
    graph.nodes.extend(inner.node)
    unread = graph.op("ReduceMax", graph.double(is_unread), np.array([1], np.int64))
    refused = graph.op("Greater", unread, 0.0)
    graph.op("Where", refused, np.array(np.nan, np.float32), inner.output[0].name, output=output)
    types = {
        "number": TensorProto.DOUBLE,
        "category": TensorProto.STRING,
        "date": TensorProto.STRING,
    }
    whole = helper.make_graph(
        graph.nodes,
        network.graph.name,
        [
            helper.make_tensor_value_info(name, types[column.type], ["samples"])
            for name, column in columns.items()
        ],
        [network.graph.output[0]],
        [*graph.constants, *inner.initializer],
    )
    model.graph.CopyFrom(whole)
    return model


def _encode(graph: Graph, cells: str, column: Column) -> list[str]:
    """The column's features, as blocks of doubles."""
    op = graph.op
    if column.type == "category":
        blocks = [_one_hot(graph, cells, column.categories)]
        missing = graph.matches(cells, "|".join(map(spellings, sorted(MISSING))))
    else:
        values, missing = (
            read_dates(graph, cells) if column.type == "date" else (cells, op("IsNaN", cells))
        )
        blocks = [graph.column(op("Where", missing, 0.0, _scaled(graph, values, column)))]
    if column.missing:
        blocks += [graph.column(graph.double(flag)) for flag in (op("Not", missing), missing)]
    return blocks


def _scaled(graph: Graph, values: str, column: Column) -> str:
    """NaN for NaN and for infinity. Doubles, since a year of dates spans little of a float."""
    op = graph.op
    # Runtimes have Asinh for floats only. Squaring must not overflow, since CLIP may be further.
    size = op("Abs", op("Div", values, column.knee))
    small = op("Log", op("Add", size, op("Sqrt", op("Add", op("Mul", size, size), 1.0))))
    large = op("Add", op("Log", size), float(np.log(2)))
    squashed = op("Mul", op("Sign", values), op("Where", op("Less", size, 1e9), small, large))
    scaled = op("Clip", op("Div", op("Sub", squashed, column.center), column.scale), -CLIP, CLIP)
    return op("Where", op("Less", op("Abs", values), np.inf), scaled, np.nan)


def _one_hot(graph: Graph, cells: str, categories: list[str]) -> str:
    """The first category that a cell matches. Whatever is left matches the last, 'other'."""
    op = graph.op
    patterns = [*map(spellings, categories), "(?s).*"]
    found = op("Concat", *(graph.column(graph.matches(cells, one)) for one in patterns), axis=1)
    choice = op("ArgMax", op("Cast", found, to=TensorProto.FLOAT), axis=1)
    return graph.double(op("Equal", choice, np.arange(len(patterns), dtype=np.int64)))
