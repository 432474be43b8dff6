import re

import numpy as np
import pytest
import torch

from fedcore.errors import InvalidInput
from fedcore.messages.schema import Column, ImageShape, Schema
from fedcore.messages.tasks import Architecture, Recipe
from fedcore.models import names as model_names
from fedcore.models.networks import build_classifier
from fedcore.models.state_dict import get_state, set_state
from fedcore.samples import Samples
from fedcore.settings.file import parse_settings
from fedcore.training.batches import example_inputs
from fedcore.training.device import seeded
from fedcore.training.loop import predict_logits, train

TABLE = Schema(classes=list("abc"), columns=[Column(name=name, type="number") for name in "wxyz"])
ONE_EPOCH = Recipe(optimiser="adam", learning_rate=0.01, batch_size=4, epochs=1)
MODULE = """import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, inputs, classes):
        super().__init__()
        self.layer = nn.Linear(inputs, classes)
        {init}

    def forward(self, x):
        return {forward}

def build_model(input_shape, classes):
    return Net(input_shape[0], classes)
"""


def images(side, channels=3, classes=3):
    shape = ImageShape(height=side, width=side, channels=channels)
    return Schema(classes=[str(label) for label in range(classes)], image=shape)


def module(init="", forward="self.layer(x)"):
    return MODULE.format(init=init, forward=forward)


@pytest.fixture
def custom(tmp_path):
    def build(source, schema=TABLE):
        (tmp_path / "net.py").write_text(source)
        return build_classifier(schema, Architecture(name="custom"), tmp_path / "net.py")

    return build


def test_the_cnn_has_the_published_size():
    model = build_classifier(images(32, classes=10), Architecture())
    assert sum(parameter.numel() for parameter in model.parameters()) == 551_466


@pytest.mark.parametrize("name", ["default", "residual", "resnet18", "mnasnet0_5"])
def test_small_grey_images_train(name):
    model = build_classifier(images(8, channels=1), Architecture(name=name))
    pixels = np.random.default_rng(0).integers(0, 256, (5, 8, 8, 1), np.uint8)
    set_state(model, get_state(model))
    before = predict_logits(model, pixels)
    train(model, Samples(pixels, np.arange(5) % 3), 3, ONE_EPOCH, 0)
    assert before.shape == (5, 3)
    assert np.abs(predict_logits(model, pixels) - before).max() > 1e-3


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 40, 3), (9, 7, 1), (33, 21, 3), (90, 70, 3)])
def test_the_residual_network_trains_on_any_shape_and_sees_the_last_pixel(shape):
    image = ImageShape(**dict(zip(("height", "width", "channels"), shape, strict=True)))
    with seeded(0):
        model = build_classifier(
            Schema(classes=["a", "b"], image=image), Architecture(name="residual")
        )
    pixels = np.random.default_rng(0).integers(0, 100, (4, *shape), np.uint8)
    recipe = ONE_EPOCH.model_copy(update={"optimiser": "muon", "shift": True})
    train(model, Samples(pixels, np.arange(4) % 2), 2, recipe, 0)
    before = predict_logits(model, pixels, exact=True)
    pixels[:, -1, -1] = 255
    assert np.abs(predict_logits(model, pixels, exact=True) - before).max() > 0


def test_kernel_places_that_see_only_padding_get_no_gradient():
    model = build_classifier(images(16), Architecture(name="resnet18"))
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 16, 3), np.uint8)
    gradients = []
    model.layer4[0].conv1.weight.register_hook(gradients.append)  # 3×3, on a map of one pixel
    train(model, Samples(pixels, np.arange(16) % 3), 3, ONE_EPOCH, 0)
    gradient = gradients[-1].flatten(2)
    assert gradient.abs().sum(dim=(0, 1)).nonzero().tolist() == [[4]]


def test_torchvision_networks_see_imagenets_normalisation():
    model, seen = build_classifier(images(32, channels=1), Architecture(name="resnet18")), []
    model.conv1.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    predict_logits(model, np.full((1, 32, 32, 1), 255, np.uint8), exact=True)
    white = [(1 - 0.485) / 0.229, (1 - 0.456) / 0.224, (1 - 0.406) / 0.225]
    assert seen[0][0, :, 0, 0].tolist() == pytest.approx(white)


def test_torchvision_has_every_listed_name():
    from torchvision import models

    assert set(model_names.TORCHVISION) <= set(models.list_models(models))


@pytest.mark.parametrize(
    ("schema", "name", "message"),
    [
        (images(8), "densenet121", "8×8 pixels are too small for densenet121. Set task.image_size"),
        (TABLE, "residual", "takes images, but the data is a table"),
        (TABLE, "resnet18", "takes images, but the data is a table"),
        (images(32), "fasterrcnn_resnet50_fpn", "no model named"),
        (TABLE, "os.system", "no model named"),
        (TABLE, "custom", "--model-code FILE"),
    ],
)
def test_a_model_that_cannot_be_built_is_refused(schema, name, message):
    with pytest.raises(InvalidInput, match=message):
        build_classifier(schema, Architecture(name=name))


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"name": "MobileNetV2"}, 'such as "mobilenet_v2"'),
        ({"name": "custom"}, "needs `code`"),
        ({"code": __file__}, 'needs name = "custom"'),
        ({"name": "custom", "code": "absent.py"}, "model.code .* no file at"),
        ({"weights": "absent.safetensors"}, "model.weights .* no file at"),
        ({"private_weights": True}, "needs `weights`"),
    ],
)
def test_wrong_model_settings_are_refused(tmp_path, section, message):
    with pytest.raises(InvalidInput, match=message):
        parse_settings({"task": {"seed_data": "x"}, "model": section}, tmp_path)


MISTAKES = {
    "could not be loaded. SyntaxError": "def build_model(:",
    "line 1: the model could not be loaded. ModuleNotFoundError": "import not_installed",
    "could not be loaded. SystemExit": "raise SystemExit(0)",
    "must define build_model(input_shape, classes)": "x = 1",
    "could not be built. TypeError": "def build_model(): pass",
    "returned NoneType, not a module": "def build_model(shape, classes): pass",
    "line 8: the model could not be built. ValueError: a b": module(r"raise ValueError('a\nb')"),
    "line 11: the model failed on a batch of shape (3, 4)": module(forward="self.layer(x[:, :2])"),
    "returned shape (3, 2) for a batch of 3": module(forward="self.layer(x)[:, :2]"),
    "returned shape (3,) for a batch of 1": module(forward="self.layer(x).squeeze()"),
    "returned tuple": module(forward="(self.layer(x), x) if self.training else self.layer(x)"),
    "Remove its final softmax": module(forward="self.layer(x).softmax(1)"),
    "NaN or infinity": module(forward="self.layer(x) / 0"),
    "failed in training": module(forward="self.layer(x).detach()"),
    "nothing to train": module("self.requires_grad_(False)"),
    "'mask' cannot be averaged": module("self.register_buffer('mask', torch.tensor(-torch.inf))"),
    "'wave' cannot be averaged": module("self.register_buffer('wave', torch.tensor(1j))"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_a_custom_module_gives_one_line(custom, message):
    with pytest.raises(InvalidInput, match=f"net.py.*{re.escape(message)}") as caught:
        custom(MISTAKES[message])
    assert "\n" not in str(caught.value)


def test_a_failure_that_only_real_data_shows_names_the_users_line(custom):
    model = custom(module(forward="self.layer(x) if x.max() < 5 else 1 / 0"))
    samples = Samples(np.full((4, 4), 6, np.float32), np.zeros(4, int))
    with pytest.raises(InvalidInput, match=r"net\.py, line 11: .*ZeroDivisionError"):
        train(model, samples, 3, ONE_EPOCH, 0)
    with pytest.raises(InvalidInput, match="line 11"):
        predict_logits(model, samples.features)


def test_our_own_bugs_keep_their_traceback():
    with pytest.raises(RuntimeError):
        predict_logits(build_classifier(TABLE, Architecture()), np.zeros((1, 9), np.float32))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_custom_module_may_flatten_with_view_and_have_lazy_layers(custom, channels):
    init = "self.conv, self.layer = nn.Conv2d(inputs, 4, 3), nn.LazyLinear(classes)"
    schema = images(8, channels)
    model = custom(module(init, "self.layer(self.conv(x).view(len(x), -1))"), schema)
    assert get_state(model)["layer.weight"].shape == (3, 4 * 6 * 6)
    assert model(example_inputs(schema, 2)).shape == (2, 3)


def test_trying_a_module_out_leaves_no_trace_in_it(custom):
    model = custom(module("self.norm = nn.BatchNorm1d(inputs)", "self.layer(self.norm(x))"))
    assert not model.norm.running_mean.any()
    assert model.layer.weight.grad is None


def test_code_is_not_run_for_a_model_that_is_not_custom(tmp_path):
    (tmp_path / "net.py").write_text("raise SystemExit")
    assert isinstance(build_classifier(TABLE, Architecture(), tmp_path / "net.py"), torch.nn.Module)


def test_other_code_than_the_federations_is_refused(custom):
    theirs = get_state(custom(module("self.extra = nn.Linear(1, 1)")))
    with pytest.raises(InvalidInput, match=r"very code .*extra\.weight"):
        set_state(custom(module()), theirs)
