"""A trained model as ONNX, with a description of its input."""

import copy
import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch._decomp import get_decompositions

from fedcore.errors import InvalidInput
from fedcore.evaluation.probabilities import log_prior
from fedcore.messages.schema import ENCODING, IMAGE_ENCODING
from fedcore.models.model_file import METADATA_KEY, ModelCard
from fedcore.models.user_code import one_line
from fedcore.training.batches import scale_pixels
from fedmerit.inference.onnx.columns import COLUMNS_ENCODING, input_columns, with_columns
from fedmerit.inference.onnx.graph import OPSET

OUTPUT = "probabilities"


class Exported(nn.Module):
    def __init__(self, network: nn.Module, card: ModelCard) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).cpu()
        self.prior = nn.Buffer(
            torch.from_numpy(log_prior(card.class_shares, balanced=card.balance_classes))
        )

    def forward(self, batch: Tensor) -> Tensor:
        logits: Tensor = self.network(scale_pixels(batch) if batch.ndim == 4 else batch)
        return (logits.float() + self.prior).softmax(dim=1)


def write_onnx(
    network: nn.Module, card: ModelCard, path: Path, *, columns: bool
) -> tuple[Path, Path]:
    schema = card.data_schema
    if columns and schema.image:
        raise InvalidInput("This model takes images, which have no columns. Leave out --columns.")
    if path.suffix != ".onnx" or not path.parent.is_dir():
        raise InvalidInput(f"Cannot write {path}. Name a .onnx file in a folder that exists.")
    name, dtype = ("images", torch.uint8) if schema.image else ("features", torch.float32)
    example = torch.zeros(2, *schema.sample_shape, dtype=dtype)
    graph = _convert(Exported(network, card).eval(), example, name)
    about: dict[str, object] = {
        "input": name,
        "encoding": IMAGE_ENCODING if schema.image else ENCODING,
    }
    if columns:
        graph = with_columns(graph, schema)
        inputs = {name: column.name for name, column in input_columns(schema, OUTPUT).items()}
        about = {"inputs": inputs, "encoding": COLUMNS_ENCODING}
    about |= {"output": OUTPUT, "class_shares": card.class_shares, **schema.model_dump(mode="json")}
    description = json.dumps(about, indent=1, ensure_ascii=False)
    onnx.helper.set_model_props(graph, {METADATA_KEY: description})
    onnx.save(graph, path)
    # Not report.json or schema.json, whatever the model is called.
    beside = path.with_name(f"{path.name}.json")
    beside.write_text(description + "\n", encoding="utf-8")
    return path, beside


def _convert(module: nn.Module, example: Tensor, name: str) -> onnx.ModelProto:
    try:
        with _quiet():
            # Captured apart, or torch 2.6 falls back on a trace, which keeps one branch of an `if`.
            captured = torch.export.export(
                module, (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), strict=False
            )
            if torch.__version__ < "2.7":
                captured = _in_plain_operators(captured)
            program = torch.onnx.export(
                captured,
                (example,),
                input_names=[name],
                output_names=[OUTPUT],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except Exception as error:  # a capture raises whatever the network's code leads to
        raise InvalidInput(
            "The model cannot be written as ONNX. Its forward must not branch on a tensor's "
            f"values. {one_line(error.__cause__ or error)}"
        ) from error
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this computer
    model = program.model_proto
    batch = model.graph.input[0].type.tensor_type.shape.dim[0].dim_param
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info):
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_param == batch:
                axis.dim_param = "samples"
    return model


def _in_plain_operators(captured: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """torch 2.6 cannot write batch norm, nor some matrix products over a batch of any size."""
    aten, table = torch.ops.aten, torch.export.default_decompositions()
    norms = [aten._native_batch_norm_legit, aten._native_batch_norm_legit_no_training]
    table.update(get_decompositions(norms))
    plain: torch.export.ExportedProgram = captured.run_decompositions(table)
    return plain


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own internals, which users cannot act on."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
