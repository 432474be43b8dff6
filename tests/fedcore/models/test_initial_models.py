import numpy as np
import pytest
import safetensors.torch
import torch

from contribution_service.initial_models import draw_start
from fedcore.errors import InvalidInput
from fedcore.messages.schema import Column, ImageShape, Schema
from fedcore.models.model_file import ModelCard, pack_model
from fedcore.models.networks import build_classifier
from fedcore.models.store import ModelStore
from fedcore.models.tensors import serialise
from fedcore.settings.model import ModelSettings

SCHEMA = Schema(classes=list("abc"), columns=[Column(name=name, type="number") for name in "wxyz"])
# The head is defined first, and the last layer to be defined is as wide as it.
CODE = """from torch import nn

class Net(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.head, self.body = nn.Linear(3, classes), nn.Linear(4, 3)
        self.tied = self.body

    def forward(self, x):
        return self.head(self.body(x).relu())

def build_model(input_shape, classes):
    return Net(classes)
"""
BODY = {"body.weight", "body.bias", "tied.weight", "tied.bias"}
EVERYTHING = BODY | {"head.weight", "head.bias"}


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "net.py").write_text(CODE)
    return ModelSettings(name="custom", code=tmp_path / "net.py")


@pytest.fixture
def given(plain):
    return draw_start(SCHEMA, plain, 99, for_audit=False)


@pytest.fixture
def file(tmp_path, given):
    (tmp_path / "weights.safetensors").write_bytes(serialise(given))
    return tmp_path / "weights.safetensors"


@pytest.fixture
def kept(plain, given):
    def kept(weights, schema=SCHEMA, **options):
        """The tensors that come from the file: in the joint model's start, and in an audit's."""
        settings = plain.model_copy(update={"weights": weights, **options})
        starts = (draw_start(schema, settings, 1, for_audit=audit) for audit in (False, True))
        return [{name for name in one if np.array_equal(one[name], given[name])} for one in starts]

    return kept


def test_an_audit_keeps_a_public_backbone_and_draws_its_head(kept, file):
    assert kept(file) == [EVERYTHING, BODY]


def test_a_head_for_another_number_of_classes_is_drawn_afresh(kept, file):
    assert kept(file, SCHEMA.model_copy(update={"classes": ["a", "b"]})) == [BODY, BODY]


def test_one_name_of_a_tied_tensor_is_enough(kept, file, given):
    file.write_bytes(serialise({name: given[name] for name in given if "tied" not in name}))
    assert kept(file) == [EVERYTHING, BODY]


def test_an_audit_takes_nothing_that_a_federation_trained(kept, file, given, plain, tmp_path):
    assert kept(file, private_weights=True) == [EVERYTHING, set()]
    store = ModelStore(tmp_path / "models")
    assert kept(store.path(store.add(given))) == [EVERYTHING, set()]
    file.write_bytes(
        b"".join(pack_model(given, ModelCard(data_schema=SCHEMA, architecture=plain.architecture)))
    )
    assert kept(file) == [EVERYTHING, set()]


def test_weights_for_a_built_in_network_never_start_an_audit(file):
    file.write_bytes(serialise(draw_start(SCHEMA, ModelSettings(), 99, for_audit=False)))
    with_file = draw_start(SCHEMA, ModelSettings(weights=file), 1, for_audit=True)
    assert serialise(with_file) == serialise(draw_start(SCHEMA, ModelSettings(), 1, for_audit=True))


def test_a_runs_model_must_have_had_the_same_columns_and_classes(kept, file, given, plain):
    file.write_bytes(
        b"".join(pack_model(given, ModelCard(data_schema=SCHEMA, architecture=plain.architecture)))
    )
    assert kept(file, SCHEMA.model_copy(update={"classes": list("def")})) == [BODY, set()]
    with pytest.raises(InvalidInput, match="other columns"):
        kept(file, SCHEMA.model_copy(update={"columns": SCHEMA.columns[::-1]}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"body.bias": np.zeros(5), "tied.bias": np.zeros(5)}, r"'body.bias' .* has shape \(5,\)"),
        ({"deeper.weight": np.zeros(1)}, "1 tensor that the model lacks, such as 'deeper.weight'"),
        ({"head.bias": np.full(3, np.nan)}, "'head.bias' holds NaN"),
    ],
)
def test_weights_that_do_not_fit_are_refused(kept, file, given, change, message):
    file.write_bytes(serialise(given | change))
    with pytest.raises(InvalidInput, match=message):
        kept(file)


def test_a_pickle_is_refused(kept, file):
    torch.save({}, file)
    with pytest.raises(InvalidInput, match="cannot be read as safetensors"):
        kept(file)


def test_imagenet_weights_in_half_precision_fit_grey_images(file):
    def schema(classes, channels):
        shape = ImageShape(height=32, width=32, channels=channels)
        return Schema(classes=[str(label) for label in range(classes)], image=shape)

    settings = ModelSettings(name="shufflenet_v2_x0_5", weights=file)
    published = build_classifier(schema(1000, 3), settings.architecture).half().state_dict()
    safetensors.torch.save_file({name: t.contiguous() for name, t in published.items()}, file)
    one, other = (draw_start(schema(2, 1), settings, seed, for_audit=True) for seed in (1, 2))
    assert {name for name in one if (one[name] != other[name]).any()} == {"fc.weight", "fc.bias"}
    np.testing.assert_array_equal(one["conv1.0.weight"], published["conv1.0.weight"].float())


def test_a_seed_at_the_top_of_the_file_does_not_fix_the_start(plain):
    plain.code.write_text(f"import torch\ntorch.manual_seed(7)\n{CODE}")
    first, again, other = (
        serialise(draw_start(SCHEMA, plain, seed, for_audit=True)) for seed in (1, 1, 2)
    )
    assert first == again != other


def test_a_module_that_fixes_the_start_is_refused(plain):
    plain.code.write_text(
        CODE.replace("return Net", "import torch; torch.manual_seed(7); return Net")
    )
    with pytest.raises(InvalidInput, match=r"Remove torch\.manual_seed"):
        draw_start(SCHEMA, plain, 1, for_audit=True)


def test_weights_with_a_negative_variance_are_refused(tmp_path):
    schema = Schema(classes=list("ab"), image=ImageShape(height=8, width=8, channels=1))
    weights = draw_start(schema, ModelSettings(), 1, for_audit=False)
    weights["2.running_var"][0] = -1
    (file := tmp_path / "weights.safetensors").write_bytes(serialise(weights))
    with pytest.raises(InvalidInput, match="negative variance"):
        draw_start(schema, ModelSettings(weights=file), 1, for_audit=False)
