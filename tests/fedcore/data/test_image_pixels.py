import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from fedcore.data import infer_schema, load_inputs, load_samples, open_dataset
from fedcore.data.images import cache
from fedcore.errors import InvalidInput
from fedcore.messages.schema import ImageShape, Schema

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def schema_with(bits, channels=1):
    shape = ImageShape(height=16, width=16, channels=channels, bits=bits)
    return Schema(classes=["a", "b"], image=shape)


def deep(bits):
    return np.rint(RAMP * ((2**bits - 1) / 255)).astype(np.uint16)


def site(root, pixels, form="png"):
    if form == "npz":
        np.savez(root.with_suffix(".npz"), images=np.stack([pixels, pixels.T]), labels=["a", "b"])
        return root.with_suffix(".npz")
    for name, picture in [("a", pixels), ("b", pixels.T)]:
        (root / name).mkdir(parents=True)
        Image.fromarray(picture).save(root / name / f"0.{form}")
    return root


def first(path, schema):
    return load_inputs(path, schema).features[0].squeeze()


@pytest.mark.parametrize("form", ["png", "tif", "pgm", "npz"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_the_seeds_fix_the_range_of_grey(tmp_path, bits, form):
    seeds = site(tmp_path / "seeds", deep(bits), form)
    schema = infer_schema([seeds])
    assert schema.image.bits == bits
    np.testing.assert_array_equal(first(seeds, schema), RAMP)
    # A darker site stays darker, and is not stretched to its own range.
    darker = load_samples(site(tmp_path / "site", deep(bits) // 2, form), schema)
    assert np.abs(darker.features[0, ..., 0] - RAMP / 2).max() <= 1


def test_a_schema_without_a_depth_reads_all_16_bits(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "IN_MEMORY_BYTES", 10)
    root = site(tmp_path / "site", deep(12))
    assert load_samples(root, schema_with(None)).features.max() == 16
    assert load_samples(root, schema_with(12)).features.max() == 255


def test_a_site_in_another_range_is_stopped(tmp_path, caplog):
    with pytest.raises(InvalidInput, match="reach 65,535, but the schema reads 4,095 as white"):
        load_samples(site(tmp_path / "bright", deep(16)), schema_with(12))
    dark = site(tmp_path / "dark", deep(12))
    with pytest.raises(InvalidInput, match=r"only 4,095 \(12 bits\).* task.image_bits"):
        load_samples(dark, schema_with(16))
    assert first(dark / "a/0.png", schema_with(16)).max() == 16
    assert "nearly black" in caplog.text


def test_a_few_hot_pixels_are_white(tmp_path, caplog):
    pixels = deep(12)
    pixels[-1, -1] = 65_535
    root = site(tmp_path / "site", pixels)
    np.testing.assert_array_equal(first(root, infer_schema([root], image_bits=12)), RAMP)
    assert "2 brighter pixels" in caplog.text


@pytest.mark.parametrize("form", ["png", "npz"])
def test_a_split_keeps_the_range_of_the_whole(tmp_path, form):
    data = open_dataset(site(tmp_path / "all", deep(12), form))
    part = data.write([0], data.labels[:1], tmp_path / "part")
    np.testing.assert_array_equal(first(part, schema_with(16)), RAMP)


def test_12_bit_colour(tmp_path):
    def chunk(kind, data):
        return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))

    colour = np.dstack([deep(12), deep(12).T, deep(12)[::-1]]).astype(">u2")
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in colour))
    header = chunk(b"IHDR", struct.pack(">2I5B", 16, 16, 16, 2, 0, 0, 0))
    png = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    for name in "ab":
        (tmp_path / "site" / name).mkdir(parents=True)
        (tmp_path / "site" / name / "0.png").write_bytes(png)
    found = first(tmp_path / "site", infer_schema([tmp_path / "site"]))
    np.testing.assert_array_equal(found, np.dstack([RAMP, RAMP.T, RAMP[::-1]]))


@pytest.mark.parametrize(
    ("stored", "bits"),
    [
        (RAMP, 16),
        (deep(12), 12),
        (deep(16), 16),
        (deep(12).astype(">u2"), 12),
        (RAMP.astype(np.float32) / 255, 16),
    ],
)
def test_white_is_zero_at_any_depth(tmp_path, stored, bits):
    path = tmp_path / "a.tif"
    Image.fromarray(stored).save(path)
    entry = "<2HI2H" if path.read_bytes()[:2] == b"II" else ">2HI2H"
    black, white = (struct.pack(entry, 262, 3, 1, value, 0) for value in (1, 0))
    path.write_bytes(path.read_bytes().replace(black, white))
    np.testing.assert_array_equal(first(path, schema_with(bits)), 255 - RAMP)
    if stored.dtype == np.uint16 and bits == 16:  # A model that learned from negatives gets them.
        np.testing.assert_array_equal(first(path, schema_with(None)), RAMP)


def exif(*entries):
    """Each entry is a tag, a type, a count and four bytes."""
    packed = b"".join(struct.pack("<2HI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + packed + bytes(4)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize(
    ("tags", "turns"),
    [
        (exif((274, 3, 1, b"\6"), (296, 2, 2, b"2")), -1),
        (exif((274, 2, 2, b"8")), 1),
        (exif((274, 3, 1, b"\3"), (34665, 4, 1, b"\xff\xff")), 2),
        (exif((274, 3, 1, b"\0")), 0),
        (b"Exif\0\0nonsense", 0),
    ],
)
def test_odd_exif_tags(tmp_path, suffix, tags, turns):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(RAMP).save(path, exif=tags, quality=100, lossless=True)
    assert np.abs(first(path, schema_with(16)) - np.rot90(RAMP, turns).astype(int)).max() <= 2


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_pillows(tmp_path, suffix, orientation):
    from PIL import ImageOps

    tags = Image.Exif()
    tags[274] = orientation
    Image.fromarray(deep(16)).save(tmp_path / f"deep.{suffix}", exif=tags)
    Image.fromarray(RAMP).save(tmp_path / "plain.png", exif=tags)
    with Image.open(tmp_path / "plain.png") as plain:
        expected = ImageOps.exif_transpose(plain)
    np.testing.assert_array_equal(first(tmp_path / f"deep.{suffix}", schema_with(16)), expected)


@pytest.mark.parametrize("suffix", ["pgm", "jp2", "avif"])
def test_further_formats(tmp_path, suffix):
    Image.fromarray(RAMP).save(tmp_path / f"a.{suffix}", quality=100)
    assert np.abs(first(tmp_path / f"a.{suffix}", schema_with(16)) - RAMP.astype(int)).max() <= 2


def test_a_tiffs_preview_is_no_page(tmp_path):
    preview = Image.new("L", (4, 4))
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    Image.fromarray(RAMP).save(tmp_path / "a.tif", save_all=True, append_images=[preview])
    np.testing.assert_array_equal(first(tmp_path / "a.tif", schema_with(16)), RAMP)


def test_16_bit_colours_in_planes_are_refused(tmp_path):
    path = tmp_path / "a.tif"
    Image.new("RGB", (4, 4)).save(path)
    chunky, planar = (struct.pack("<2H2I", 284, 3, 1, value) for value in (1, 2))
    content = path.read_bytes().replace(chunky, planar)
    path.write_bytes(content.replace(struct.pack("<3H", 8, 8, 8), struct.pack("<3H", 16, 16, 16)))
    with pytest.raises(InvalidInput, match="in separate planes"):
        first(path, schema_with(16))
