import numpy as np
import pytest
from PIL import Image

from fedcore.data import load_inputs
from fedcore.data.images import cache
from fedcore.data.images.resizing import fit
from fedcore.messages.schema import ImageShape, Schema
from fedcore.rpc.messages import from_message, to_message
from fedcore.stubs import schema_pb2

NOISE = np.random.default_rng(0).integers(0, 256, (90, 90, 3), np.uint8)


def square(side, **fields):
    return ImageShape(height=side, width=side, channels=3, **fields)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(90, 47), (31, 80), (28, 28), (9, 14)])
def test_a_crop_is_torchvisions(size, interpolation):
    from torchvision import transforms

    image = Image.fromarray(NOISE[: size[0], : size[1]])
    resized = transforms.Resize(28, transforms.InterpolationMode(interpolation))(image)
    expected = np.asarray(transforms.CenterCrop(28)(resized), int)
    found = fit(image, square(28, fit="crop", interpolation=interpolation))
    assert np.abs(found - expected).mean() < 0.5  # rounding; a shift of one pixel gives over 20


def test_padding_keeps_the_whole_image_in_the_middle():
    expected = np.zeros((16, 16, 3), np.uint8)
    expected[5:11] = NOISE[:6, :16]
    padded = square(16, fit="pad")
    np.testing.assert_array_equal(fit(Image.fromarray(NOISE[:6, :16]), padded), expected)
    upright = Image.fromarray(NOISE[:6, :16].swapaxes(0, 1))
    np.testing.assert_array_equal(fit(upright, padded), expected.swapaxes(0, 1))


@pytest.mark.parametrize(("how", "white"), [("stretch", 64 * 64), ("crop", 64 * 64), ("pad", 64)])
def test_a_long_strip(how, white):
    strip = Image.new("RGB", (60_000, 1), "white")
    assert (fit(strip, square(64, fit=how))[..., 0] == 255).sum() == white


def test_a_schema_without_the_newer_fields_stretches_bilinearly():
    sent = schema_pb2.ImageShape(height=8, width=8, channels=3)
    stored = ImageShape.model_validate_json('{"height": 8, "width": 8, "channels": 3}')
    assert from_message(sent, ImageShape) == stored
    image = Image.fromarray(NOISE[:40])
    np.testing.assert_array_equal(fit(image, stored), image.resize((8, 8), Image.BILINEAR))


def test_every_field_reaches_the_sites():
    shape = square(8, fit="pad", interpolation="bicubic", bits=12)
    assert from_message(to_message(shape, schema_pb2.ImageShape), ImageShape) == shape


def test_the_cache_and_arrays_follow_every_field(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "IN_MEMORY_BYTES", 10)
    for picture in (NOISE[:20], NOISE[:8, :8]):
        np.savez(tmp_path / "a.npz", images=picture[None])
        for fields in [{}, {"fit": "crop"}, {"fit": "pad"}, {"interpolation": "nearest"}]:
            schema = Schema(classes=["a", "b"], image=square(8, **fields))
            np.testing.assert_array_equal(
                load_inputs(tmp_path / "a.npz", schema).features[0],
                fit(Image.fromarray(picture), schema.image),
            )
