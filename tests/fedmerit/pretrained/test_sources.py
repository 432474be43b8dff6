"""A published network gives the same features here as in its own library, or a clear error."""

import json
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from fedcore.data import load_samples
from fedcore.errors import InvalidInput
from fedcore.messages.backbone import Blueprint
from fedcore.pretrained.libraries import TRANSFORMERS_KINDS, build_backbone
from fedcore.pretrained.network import frozen_extractor
from fedcore.settings import Settings
from fedcore.settings.file import parse_settings
from fedcore.training.batches import as_inputs
from tests.fedmerit.pretrained import tiny

ATTENTION = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "image_size": 32,
    "patch_size": 8,
}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2, "embedding_size": 8}
WINDOWS = {"embed_dim": 8, "depths": [1, 1], "image_size": 32}
OPTIONS = {
    **dict.fromkeys(["convnext", "convnextv2", "resnet", "regnet"], STAGES | {"groups_width": 8}),
    **dict.fromkeys(["swin", "swinv2"], WINDOWS | {"num_heads": [1, 2], "window_size": 4}),
    **dict.fromkeys(["mobilenet_v1", "mobilenet_v2"], {"depth_multiplier": 0.1}),  # noqa: RUF024
    "bit": STAGES | {"num_groups": 2, "hidden_sizes": [32, 32]},
    "focalnet": WINDOWS | {"hidden_sizes": [16, 16], "focal_levels": [1, 1]},
}


def ours(root, name, size, **model):
    """The inputs and the features of the seed images, in float32."""
    settings, schema = tiny.adopt(root, {"name": name} | model, size)
    pixels = load_samples(settings.task.seed_data[0], schema).features
    extractor, inputs = frozen_extractor(schema.backbone, schema.image), as_inputs(pixels, "cpu")
    return extractor.preprocess(inputs), extractor(inputs)


def pictures(size):
    return [Image.fromarray(pixels) for pixels in tiny.images(6, size=size)[0]]


@pytest.mark.parametrize("kind", TRANSFORMERS_KINDS)
def test_each_kind_of_transformers_gives_what_its_own_classifier_takes(tmp_path, kind):
    options = OPTIONS.get(kind, ATTENTION) | {"initializer_range": 0.3}
    model = tiny.save_transformers(tmp_path / "net", kind, **options)
    inputs, features = ours(tmp_path, "net", (16, 16))
    *_, head = (layer for layer in model.classifier.modules())
    torch.testing.assert_close(head(features), model(inputs).logits, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("size", [(16, 16), (120, 180)])
@pytest.mark.parametrize(
    ("processor", "steps"),
    [
        ("Bit", {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}),
        ("ViT", {"size": {"height": 32, "width": 32}, "do_normalize": False}),
        ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.8}),
    ],
)
def test_images_are_prepared_as_by_the_networks_own_processor(tmp_path, size, processor, steps):
    import transformers

    processor = getattr(transformers, f"{processor}ImageProcessor")(**steps)
    tiny.save_transformers(tmp_path / "net", processor=processor, **ATTENTION)
    theirs = processor(pictures(size), return_tensors="pt").pixel_values
    torch.testing.assert_close(ours(tmp_path, "net", size)[0], theirs, atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("kind", "options"), [("test_resnet", {}), ("test_vit", {"depth": 1, "patch_size": 8})]
)
def test_a_timm_network_and_its_preprocessing_are_its_own(tmp_path, kind, options):
    import timm

    model, size = tiny.save_timm(tmp_path / "net", kind, **options), (120, 180)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    inputs, features = ours(tmp_path, "hf:net", size)
    theirs = torch.stack([prepare(picture) for picture in pictures(size)])
    torch.testing.assert_close(inputs, theirs, atol=0.05, rtol=0)
    torch.testing.assert_close(model.get_classifier()(features), model(inputs))
    assert ours(tmp_path, "net", size, input_size=16)[0].shape == (6, 3, 16, 16)


def test_torchvisions_weights_are_taken_by_name_or_from_a_file(tmp_path, monkeypatch):
    from torchvision import models

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    model, published = models.shufflenet_v2_x0_5().eval(), models.ShuffleNet_V2_X0_5_Weights.DEFAULT
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_var.fill_(0.2)  # or the features of random weights fade to nothing
    (downloads := tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(model.state_dict(), downloads / published.url.rpartition("/")[2])
    safetensors.torch.save_model(model, tmp_path / "own.safetensors")
    name, size = "shufflenet_v2_x0_5", (16, 16)
    inputs, features = ours(tmp_path, name, size, weights="DEFAULT")
    theirs = torch.stack([published.transforms()(picture) for picture in pictures(size)])
    torch.testing.assert_close(inputs, theirs, atol=0.05, rtol=0)
    torch.testing.assert_close(model.fc(features), model(inputs), atol=1e-3, rtol=1e-3)
    assert ours(tmp_path, name, size, weights="own.safetensors", train="lora")[1].equal(features)
    with pytest.raises(InvalidInput, match="only IMAGENET1K_V1"):
        ours(tmp_path, name, size, weights="IMAGENET1K_V9")


def test_only_configurations_and_safetensors_are_asked_of_the_hub(tmp_path, monkeypatch):
    import huggingface_hub

    tiny.save_timm(tmp_path / "snapshot")
    asked = []

    def download(repository, revision, allow_patterns):
        asked.append((repository, revision, {name.rpartition(".")[2] for name in allow_patterns}))
        return tmp_path / "snapshot"

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    tiny.adopt(tmp_path, {"name": "hf:owner/net.a1@v2"})
    assert asked == [("owner/net.a1", "v2", {"json", "safetensors"})]


def edit_config(**changes):
    def edit(folder):
        file = folder / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (edit_config(auto_map={"AutoModel": "own.Model"}), "code of its own"),
        (edit_config(model_type="bert"), "model_type is 'bert'"),
        (edit_config(num_hidden_layers=3), "lack the tensor"),
        (edit_config(num_hidden_layers=1), "which the network lacks"),
        (edit_config(hidden_size=32), "shape"),
        (lambda net: (net / "config.json").write_text("[1"), "not a JSON object"),
        (lambda net: (net / "preprocessor_config.json").unlink(), "no preprocessor_config.json"),
        (lambda net: (net / "model.safetensors").rename(net / "pytorch_model.bin"), "pickled"),
        (lambda net: (net / "model.safetensors").write_text("version 1"), "cannot be read as"),
    ],
)
def test_a_folder_that_cannot_be_used_is_refused_with_the_cause(tmp_path, damage, words):
    tiny.save_transformers(tmp_path / "net", **ATTENTION | {"num_hidden_layers": 2})
    damage(tmp_path / "net")
    with pytest.raises(InvalidInput, match=words):
        tiny.adopt(tmp_path, {"name": "net"})


@pytest.mark.parametrize(
    ("library", "kind", "options", "words"),
    [
        ("timm", "local-dir:net", {}, "not one of timm's"),
        ("timm", "test_resnet", {"pretrained": True}, "multiple values"),
        ("timm", "test_resnet", {"checkpoint_path": "weights"}, "checkpoint_path"),
        ("timm", "test_resnet", {"pretrained_cfg": {"file": "weights"}}, "not a number"),
        ("timm", "test_resnet", {"act_layer": ["os.system"]}, "not a number"),
        ("transformers", "timm_wrapper", {}, "kinds that fedmerit takes"),
        ("transformers", "vit", {"attn_implementation": "flash_attention_2"}, "no option"),
        ("transformers", "vit", {"_attn_implementation": "flash_attention_2"}, "no option"),
        ("transformers", "vit", {"auto_map": "own"}, "no option"),
        ("transformers", "vit", [], "cannot be built"),
        ("torchvision", "resnet18", {"weights": "DEFAULT"}, "not one of the networks"),
    ],
)
def test_a_blueprint_cannot_ask_for_a_download_or_for_code(library, kind, options, words):
    with pytest.raises(InvalidInput, match=words):
        build_backbone(Blueprint(library=library, kind=kind, options=json.dumps(options)))


def test_a_missing_library_is_named_with_the_extra_that_brings_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InvalidInput, match=r"needs timm.*\[pretrained\]"):
        build_backbone(Blueprint(library="timm", kind="resnet18"))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"train": "head"}, "needs a pretrained network"),
        ({"name": "resnet18", "train": "lora"}, "needs a pretrained network"),
        ({"name": "hf:a/b", "weights": "DEFAULT"}, "weights of its own"),
        ({"name": "hf:a/b", "private_weights": True}, "only for a file"),
        ({"name": "timm/resnet18.a1_in1k"}, 'no folder at .* like "hf:OWNER/NAME'),
        ({"name": "hf:"}, "no folder"),
        ({"weights": "DEFAULT"}, "needs a torchvision network"),
        ({"input_size": 64}, "task.image_size"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(tmp_path, model, words):
    with pytest.raises(InvalidInput, match=words):
        parse_settings({"model": model, "task": {"seed_data": "seed.npz"}}, tmp_path)


def test_a_folder_is_stored_as_a_path_and_sites_learn_only_its_name(tmp_path):
    (tmp_path / "net").mkdir()
    settings = parse_settings({"model": {"name": "net"}, "task": {"seed_data": "a"}}, tmp_path)
    assert Settings.model_validate_json(settings.model_dump_json()).model.name == tmp_path / "net"
    assert settings.model.architecture.name == "hf:net"


def test_large_images_keep_the_detail_that_the_network_uses_and_small_ones_stay_small(tmp_path):
    tiny.save_timm(tmp_path / "net", side=128)
    sides = [tiny.adopt(tmp_path, {"name": "net"}, (n, n))[1].image.height for n in (20, 300)]
    assert sides == [20, 160]
    steps = tiny.adopt(tmp_path, {"name": "net"}, image_fit="pad")[1].backbone.preprocessing
    assert np.equal([steps.side, steps.frame], 128).all()
