import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fedcore.data import infer_schema, limits, load_inputs, load_samples
from fedcore.data.images import cache, pixels
from fedcore.errors import InvalidInput
from fedcore.messages.schema import ImageShape, Schema

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 12, 16, 3), np.uint8)
GREY = COLOUR[0, ..., 0]
LABELS = np.array([0, 0, 0, 1, 1, 1])
SCHEMA = Schema(
    classes=["big cat", "dog"], image=ImageShape(height=12, width=16, channels=3, bits=16)
)


def folder(root, images=COLOUR, classes=("big cat", "dog"), suffix="png", **options):
    for at, picture in enumerate(images):
        path = root / classes[LABELS[at]] / f"{at}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(path, **options)
    return root


def npz(tmp_path, **arrays):
    arrays = {"images": COLOUR, "labels": LABELS, "classes": SCHEMA.classes} | arrays
    np.savez(tmp_path / "site.npz", **{k: v for k, v in arrays.items() if v is not None})
    return tmp_path / "site.npz"


def assert_clean(path):
    samples = load_samples(path, SCHEMA)
    np.testing.assert_array_equal(samples.features, COLOUR, strict=True)
    np.testing.assert_array_equal(samples.labels, LABELS)
    assert infer_schema([path]).image == SCHEMA.image


def read_one(path, image, **options):
    image.save(path, **options)
    return load_inputs(path, SCHEMA).features[0]


@pytest.mark.parametrize("suffix", ["png", "BMP", "tiff", "webp"])
def test_lossless_formats(tmp_path, suffix):
    assert_clean(folder(tmp_path / "site", suffix=suffix, lossless=True))


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
@pytest.mark.parametrize("size", [(16, 12), (7, 9), (640, 480)])
def test_jpeg_in_any_size(tmp_path, mode, size):
    image = Image.new("RGB", size, (200, 90, 30)).convert(mode)
    assert np.abs(read_one(tmp_path / "a.jpg", image) - np.array([200, 90, 30])).max() <= 2


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.fromarray(GREY)),
        ("palette.png", Image.fromarray(GREY).convert("P")),
        ("alpha.png", Image.fromarray(GREY).convert("RGBA")),
        ("grey-alpha.png", Image.fromarray(GREY).convert("LA")),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("deep.tif", Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2"))),
        ("float.tif", Image.fromarray(GREY.astype(np.float32) / 255)),
    ],
)
def test_modes(tmp_path, name, image):
    np.testing.assert_array_equal(read_one(tmp_path / name, image), np.dstack([GREY] * 3))


def test_transparent_is_white(tmp_path):
    assert (read_one(tmp_path / "a.png", Image.new("RGBA", (16, 12))) == 255).all()
    assert (read_one(tmp_path / "b.png", Image.new("P", (16, 12)), transparency=0) == 255).all()


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
def test_exif_rotation(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = np.rot90(COLOUR, axes=(1, 2))
    assert_clean(folder(tmp_path / "site", turned, suffix=suffix, exif=exif, lossless=True))


def test_other_folder_spellings_and_stray_files(tmp_path, caplog):
    root = folder(tmp_path / "site", classes=("big_cat", "DOG"))
    (root / "__MACOSX").mkdir()
    for name in [".DS_Store", "DOG/._3.png", "DOG/Thumbs.db", "__MACOSX/1.png", "DOG/notes.txt"]:
        (root / name).write_text("stray")
    assert_clean(root)
    assert "4 hidden or system files" in caplog.text and "'DOG/notes.txt'" in caplog.text


def test_a_site_may_lack_a_class_but_the_seeds_may_not(tmp_path):
    root = folder(tmp_path / "site", COLOUR[:3], classes=["dog"])
    (root / "big cat").mkdir()
    assert load_samples(root, SCHEMA).labels.tolist() == [1, 1, 1]
    with pytest.raises(InvalidInput, match="no sample of 'big cat'"):
        infer_schema([root])
    with pytest.raises(InvalidInput, match="no sample of 'fox'"):
        infer_schema([npz(tmp_path, classes=["cat", "dog", "fox"])])


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([(96, 96)] * 5 + [(20, 300)], (96, 96, 1)), ([(300, 400)] * 6, (72, 96, 1))],
)
def test_usual_shape(tmp_path, sizes, expected):
    root = folder(tmp_path / "site", [np.zeros((*size, 3), np.uint8) for size in sizes])
    assert infer_schema([root]).sample_shape == expected
    assert infer_schema([root], image_size=32).sample_shape == (32, 32, 1)
    with pytest.raises(InvalidInput, match="image_size is 9999"):
        infer_schema([root], image_size=9999)


def test_arrays_and_files_are_converted_alike(tmp_path, caplog):
    small = Schema(classes=SCHEMA.classes, image=ImageShape(height=8, width=8, channels=1))
    np.testing.assert_array_equal(
        load_samples(npz(tmp_path), small).features,
        load_samples(folder(tmp_path / "site"), small).features,
    )
    assert caplog.text.count("colour images are read as grey") == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dog/3.png", r"3\.png: the image is broken"),
        ("dog/a.heic", r"a\.heic: .* Convert it"),
        ("loose.png", "no class is given for 'loose.png'"),
        ("dogs/1.png", "'dogs' is not one of the classes.* Did you mean 'dog'"),
    ],
)
def test_a_bad_folder_is_explained(tmp_path, name, message):
    root = folder(tmp_path / "site")
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_bytes((root / "dog/4.png").read_bytes()[:200])
    with pytest.raises(InvalidInput, match=message):
        load_samples(root, SCHEMA)


def test_empty_folders_splits_pages_and_tables_are_refused(tmp_path, save):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InvalidInput, match="there are no JPEG"):
        load_samples(tmp_path / "empty", SCHEMA)
    with pytest.raises(InvalidInput, match="splits, not classes"):
        infer_schema([folder(tmp_path / "all", classes=("train/dog", "test/dog"))])
    page = Image.fromarray(GREY)
    with pytest.raises(InvalidInput, match="several pages"):
        read_one(tmp_path / "a.tif", page, save_all=True, append_images=[page])
    with pytest.raises(InvalidInput, match="a table, but the model takes images"):
        load_samples(save([["x", "y"], [1, 2]]), SCHEMA)


@pytest.mark.parametrize("limit", ["PIXELS", "IMAGES", "CLASSES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    for path in (folder(tmp_path / "site"), npz(tmp_path)):
        with pytest.raises(InvalidInput, match="more than the limit of 1"):
            infer_schema([path])


def test_inputs_are_named_by_their_files(tmp_path):
    root = folder(tmp_path / "site")
    assert load_inputs(root, SCHEMA).ids[0] == "big cat/0.png"
    assert load_inputs(root / "dog", SCHEMA).ids == ["3.png", "4.png", "5.png"]
    assert load_inputs(root / "dog/4.png", SCHEMA).ids == ["4.png"]
    assert len(load_inputs(npz(tmp_path, labels=None), SCHEMA)) == 6


@pytest.mark.parametrize(
    "arrays",
    [
        {},
        {"images": COLOUR.transpose(0, 3, 1, 2)},
        {"images": COLOUR / 255},
        {"images": COLOUR.astype(np.int64)},
        {"images": COLOUR.astype(np.uint16) * 257},
        {"labels": 1 - LABELS[:, None], "classes": [b"Dog", b"Big-Cat"]},
        {"labels": np.array(SCHEMA.classes)[LABELS], "classes": None},
    ],
)
def test_npz_forms(tmp_path, arrays):
    assert_clean(npz(tmp_path, **arrays))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": None}, "lacks 'images'"),
        ({"images": COLOUR[:0]}, "holds no images"),
        ({"images": COLOUR.reshape(6, -1)}, "of shape"),
        ({"images": COLOUR / 128 - 1}, "pixels run from -1"),
        ({"labels": LABELS[:5]}, "6 images, but `labels`"),
        ({"labels": LABELS + 1}, r"labels\[3\] is 2"),
        ({"classes": np.array(["a", "b"], object)}, "not objects"),
    ],
)
def test_a_bad_npz_is_explained(tmp_path, arrays, message):
    with pytest.raises(InvalidInput, match=message):
        load_samples(npz(tmp_path, **arrays), SCHEMA)


def test_large_sets_are_mapped_from_a_private_cache_that_follows_edits(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "IN_MEMORY_BYTES", 100)
    root, store = folder(tmp_path / "site", suffix="bmp"), cache.cache_folder("images")
    for name in ("unused.pixels", "abandoned.part"):
        (store / name).touch()
        os.utime(store / name, (0, 0))
    assert_clean(root)
    with monkeypatch.context() as patch:
        patch.delattr(pixels, "read_picture")
        assert isinstance(load_samples(root, SCHEMA).features, np.memmap)

    edited = root / "dog/5.bmp"
    before = edited.stat()
    Image.fromarray(COLOUR[0]).save(edited)
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(load_samples(root, SCHEMA).features[5], COLOUR[0])
    (entry,) = store.iterdir()
    assert not (entry.stat().st_mode | store.stat().st_mode) & 0o077

    edited.write_text("broken")
    with pytest.raises(InvalidInput):
        load_samples(root, SCHEMA)
    assert not list(store.iterdir())


@pytest.fixture
def offline(monkeypatch):
    from torchvision.datasets import cifar, mnist

    def refuse(*args, **options):
        raise OSError("offline")

    monkeypatch.setattr(cifar, "download_and_extract_archive", refuse)
    monkeypatch.setattr(mnist, "download_and_extract_archive", refuse)
    # The small files below cannot have the real ones' checksums.
    monkeypatch.setattr(cifar, "check_integrity", lambda path, md5: Path(path).exists())
    return cache.cache_folder("torchvision")


def test_cifar10_by_name(offline):
    with pytest.raises(InvalidInput, match="could not be downloaded"):
        infer_schema([Path("torchvision:CIFAR10")])
    images = np.random.default_rng(0).integers(0, 256, (12, 3, 32, 32), np.uint8)
    root = offline / "cifar-10-batches-py"
    root.mkdir()
    (root / "batches.meta").write_bytes(pickle.dumps({"label_names": ["ship", "cat"]}))
    for at, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        batch = {"data": images[2 * at : 2 * at + 2].reshape(2, -1), "labels": [0, 1]}
        (root / name).write_bytes(pickle.dumps(batch))
    schema = infer_schema([Path("torchvision:CIFAR10")])
    test = load_samples(Path("torchvision:cifar10/test"), schema)
    assert (schema.classes, test.labels.tolist()) == (["cat", "ship"], [1, 0])
    np.testing.assert_array_equal(test.features, images[10:].transpose(0, 2, 3, 1))


def test_mnist_by_name(offline):
    images = np.random.default_rng(0).integers(0, 256, (10, 28, 28, 1), np.uint8)
    root = offline / "MNIST/raw"
    root.mkdir(parents=True)
    for split in ("train", "t10k"):
        header = struct.pack(">4I", 2051, 10, 28, 28)
        (root / f"{split}-images-idx3-ubyte").write_bytes(header + images.tobytes())
        header = struct.pack(">2I", 2049, 10)
        (root / f"{split}-labels-idx1-ubyte").write_bytes(header + bytes(range(10)))
    schema = infer_schema([Path("torchvision:MNIST")])
    assert schema.classes == list("0123456789")
    np.testing.assert_array_equal(load_samples(Path("torchvision:MNIST"), schema).features, images)


@pytest.mark.parametrize("name", ["Nonesuch", "MNIST/validation"])
def test_unknown_torchvision_names(name):
    with pytest.raises(InvalidInput, match=r"is not one of|no split"):
        infer_schema([Path(f"torchvision:{name}")])
