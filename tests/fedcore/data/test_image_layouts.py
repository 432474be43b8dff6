import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image

from fedcore.data import infer_schema, limits, load_inputs, load_samples
from fedcore.data.images import archives
from fedcore.data.images.opening import holds_images
from fedcore.data.summary import summarise
from fedcore.errors import InvalidInput
from fedcore.messages.schema import ImageShape, Schema

SCHEMA = Schema(classes=["ill", "well"], image=ImageShape(height=8, width=8, channels=1, bits=16))
PLAIN = ["ill/0.png", "ill/1.png", "well/2.png", "well/3.png"]
FLAT = ["0.png", "1.png", "2.png", "3.png"]
RIGHT = {0: "ill", 1: "ill", 2: "well", 3: "well"}


def tree(root, files, *above):
    """Each image is filled with the number in its name."""
    for file in (root / folder / name for folder in above or [""] for name in files):
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), int(file.stem)).save(file)
    return root


def read(path, schema=None, **options):
    schema = schema or infer_schema([path], **options)
    samples = load_samples(path, schema)
    pairs = zip(samples.features, samples.labels, strict=True)
    return {int(image.max()): schema.classes[label] for image, label in pairs}


@pytest.mark.parametrize("schema", [None, SCHEMA])
@pytest.mark.parametrize("wrapper", ["client_1", "train", "photos/photos"])
def test_a_wrapper_folder_is_no_class(tmp_path, wrapper, schema):
    assert read(tree(tmp_path / "a", PLAIN, wrapper), schema) == RIGHT


def test_subfolders_within_a_class_are_no_classes(tmp_path):
    one = tree(tmp_path / "one", ["ill/left/0.png", "ill/right/1.png"])
    assert read(one, SCHEMA) == {0: "ill", 1: "ill"}
    dated = tree(tmp_path / "dated", ["ill/2023/0.png", "ill/2024-01/1.png"])
    assert summarise(dated).classes == {"ill": 2}


@pytest.mark.parametrize(
    "classes", [("train", "car"), ("valid", "not_valid"), ("test_positive", "test_negative")]
)
def test_classes_may_sound_like_splits(tmp_path, classes):
    root = tree(tmp_path / "a", [f"{classes[0]}/ann/0.png", f"{classes[1]}/bob/1.png"])
    assert read(root) == dict(enumerate(classes))


@pytest.mark.parametrize("schema", [None, SCHEMA])
@pytest.mark.parametrize(
    "splits", [("training_set", "test_set"), ("seg_train", "seg_test", "pred"), ("trainSet", "Val")]
)
def test_splits_stop_and_name_the_folder_to_use(tmp_path, splits, schema):
    root = tree(tmp_path / "a/wrapper", PLAIN, *splits).parent
    with pytest.raises(InvalidInput, match=f"splits, not classes.*a.wrapper.{splits[0]}"):
        read(root, schema)


def test_a_split_without_classes_is_a_split(tmp_path):
    root = tree(tree(tmp_path / "a", PLAIN, "train"), FLAT, "test")
    with pytest.raises(InvalidInput, match="splits, not classes"):
        read(root)


def test_sites_folders_stop_unless_a_pattern_or_the_schema_joins_them(tmp_path):
    root = tree(tree(tmp_path / "a", PLAIN[::2], "client_1"), PLAIN[1::2], "client_2")
    with pytest.raises(InvalidInput, match="parts of a data set, not classes"):
        read(root)
    assert read(root / "*") == read(root / "client_?/*/*.png") == read(root, SCHEMA) == RIGHT


def test_folders_that_repeat_in_every_class_are_pointed_out(tmp_path):
    summary = summarise(tree(tmp_path / "a", PLAIN, "north", "south"))
    assert "each holds the folders 'ill', 'well'" in summary.notes[0]


@pytest.mark.parametrize("pattern", ["*", "**", "*/*.png", "**/*.png", "[iw]*/?.png"])
def test_patterns(tmp_path, pattern):
    root = tree(tmp_path / "photos [2024]", PLAIN)
    assert read(root / pattern) == read(root) == RIGHT
    assert load_inputs(root / pattern, SCHEMA).ids == PLAIN


def test_a_pattern_leaves_out_what_it_does_not_match(tmp_path):
    assert read(tree(tmp_path / "a", PLAIN) / "*/[03].png") == {0: "ill", 3: "well"}


@pytest.mark.parametrize(
    ("files", "table"),
    [
        (FLAT, "file,label\n0.png,ill\n1.png,ill\n2.png,well\n3.png,well"),
        (FLAT, "dx;scan\nwell;3.jpg\nwell;2.jpg\nill;1.jpg\nill;0.jpg"),
        (FLAT, "n,image_id,Class\n0,3,well\n1,2,well\n2,1,ill\n3,0,ill"),
        (
            [f"images/00{name}" for name in FLAT],
            "id,label\n0,ill\n1,ill\n2,well\n3,well",
        ),
        (
            ["a1/0.png", "a2/1.png", "a1/2.png", "a2/3.png"],
            "path,label\nC:\\x\\a1\\0.png,ill\n./a2/1.png,ill\na1/2.png,well\n3.png,well",
        ),
    ],
)
def test_a_table_beside_the_images_labels_them(tmp_path, files, table):
    (tree(tmp_path / "a/inner", files) / "labels.csv").write_text(table)
    assert read(tmp_path / "a/inner") == read(tmp_path / "a", SCHEMA) == RIGHT
    assert read(tmp_path / "a/inner/**/*.png") == RIGHT


def test_the_label_column_is_named_once_for_all_sites(tmp_path):
    root = tree(tmp_path / "a", FLAT)
    rows = "".join(f"{at}.png,{at % 2},{name}\n" for at, name in RIGHT.items())
    (root / "meta.csv").write_text("file,sex,dx\n" + rows)
    with pytest.raises(InvalidInput, match=r"'meta.csv' lists the images.*'sex', 'dx'.*--label"):
        read(root)
    assert read(root, label="dx") == RIGHT
    assert read(root, infer_schema([tree(tmp_path / "seed", PLAIN)], label="dx")) == RIGHT


@pytest.mark.parametrize("labels", ["0011", "abcd", ["ill", "well", "well", "well"]])
def test_class_folders_come_before_a_table_that_is_not_named(tmp_path, caplog, labels):
    root = tree(tmp_path / "a", PLAIN)
    rows = "".join(f"{file},{label}\n" for file, label in zip(PLAIN, labels, strict=True))
    (root / "meta.csv").write_text("file,label\n" + rows)
    assert read(root) == RIGHT
    assert "although 'meta.csv' lists the images" in caplog.text
    assert read(root, label="label") == dict(enumerate(labels))


def test_images_and_rows_without_a_partner_are_counted(tmp_path):
    root = tree(tmp_path / "a", [*FLAT, "4.png"])
    (root / "a.csv").write_text("file,label\n0.png,ill\n1.png,\n2.png,well\n3.png,well\n9.png,ill")
    summary = summarise(root)
    assert summary.classes == {"ill": 1, "well": 2}
    assert "lists 1 image not found here: '9.png'" in summary.notes[1]
    assert "left out 2 images with no label in 'a.csv': '1.png', '4.png'" in summary.notes[2]


def test_a_table_that_leaves_doubt_stops(tmp_path):
    root = tree(tmp_path / "a", ["x/a/0.png", "x/b/0.png", "x/1.png", "x/2.png"])
    (root / "a.csv").write_text("file,label\n0.png,ill\n1.png,ill\n1.png,well\n2.png,well")
    with pytest.raises(InvalidInput, match=r"(?s)0.png: several images.*1.png: .* several classes"):
        read(root)
    (root / "b.csv").write_text((root / "a.csv").read_text())
    with pytest.raises(InvalidInput, match=r"'a\.csv', 'b\.csv' all label its images"):
        read(root)


def test_all_problems_are_reported_at_once(tmp_path):
    root = tree(tmp_path / "a", [*PLAIN, "9.png", "sick/4.png", "fine/5.png"])
    for name in ("ill/a.heic", "well/b.heic", "ill/empty.png", "well/empty.jpg"):
        (root / name).touch()
    (root / "ill/cut.png").write_bytes((root / "9.png").read_bytes()[:45])
    (root / "well/up").symlink_to(root)
    with pytest.raises(InvalidInput) as caught:
        read(root, SCHEMA)
    expected = [
        "7 problems",
        "ill/a.heic, well/b.heic: this image format",
        "ill/empty.png, well/empty.jpg: the image is broken",
        "ill/cut.png: the image is broken",
        "well/up: this link",
        "no class is given for '9.png'",
        "'sick' is not one of",
        "'fine' is not one of",
    ]
    assert [text for text in expected if text not in str(caught.value)] == []


def test_check_finds_the_same_image_under_two_classes(tmp_path):
    root = tree(tmp_path / "a", [*PLAIN, "well/0.bmp", "well/old/3.png"])
    conflict, copies = summarise(root).notes
    assert "in 1 case: 'ill/0.png' (ill) = 'well/0.bmp' (well)." in conflict
    assert "1 duplicate image within a class: 'well/3.png' (well) = 'well/old/3.png'" in copies
    assert summarise(tree(tmp_path / "b", PLAIN)).notes == []
    np.savez(tmp_path / "c.npz", images=np.zeros((2, 8, 8), np.uint8), labels=["a", "b"])
    assert "'image 0' (a) = 'image 1' (b)" in summarise(tmp_path / "c.npz").notes[0]


def pack(archive, root, rename=str):
    files = {rename(file.relative_to(root).as_posix()): file for file in root.rglob("*.*")}
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
            for name, file in files.items():
                zipped.writestr(name, file.read_bytes())
    else:
        with tarfile.open(archive, "w:gz" if "gz" in archive.suffix else "w") as tar:
            for name, file in files.items():
                tar.add(file, name)
    return archive


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.tgz"])
def test_archives(tmp_path, name):
    archive = pack(tmp_path / name, tree(tmp_path / "a", PLAIN, "photos"))
    assert read(archive) == read(archive / "photos") == read(archive / "photos/*/*.png") == RIGHT
    assert load_inputs(archive / "photos", SCHEMA).ids == PLAIN
    with pytest.raises(InvalidInput, match=r"no such folder\. It holds 'photos'"):
        read(archive / "train")


def test_an_archive_is_unpacked_again_only_when_it_changes(tmp_path, monkeypatch):
    root = tree(tmp_path / "a", PLAIN)
    archive = pack(tmp_path / "a.zip", root, lambda name: name.replace("/", "\\"))
    assert read(archive) == RIGHT
    with monkeypatch.context() as patch:
        patch.delattr(archives.shutil, "copyfileobj")
        assert read(archive) == RIGHT
    assert read(pack(archive, tree(root, ["ill/4.png"]))) == RIGHT | {4: "ill"}
    assert len(list(archives.unpacked(archive).parent.iterdir())) == 1


def test_bad_archives_are_explained(tmp_path, monkeypatch):
    root = tree(tmp_path / "a", PLAIN)
    with pytest.raises(InvalidInput, match="lies outside the archive"):
        read(pack(tmp_path / "up.zip", root, "../{}".format))
    cut = pack(tmp_path / "cut.tar.gz", root)
    cut.write_bytes(cut.read_bytes()[:-60])
    with pytest.raises(InvalidInput, match=r"cut\.tar\.gz: it cannot be unpacked"):
        read(cut)
    (root / "ill/5.png").touch()
    with pytest.raises(InvalidInput, match=r"broken\.zip: ill/5\.png: the image is broken"):
        read(pack(tmp_path / "broken.zip", root))
    (root / "ill/6.png").symlink_to("0.png")
    with pytest.raises(InvalidInput, match=r"'ill/6\.png' is a link"):
        read(pack(tmp_path / "link.tar", root))
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 100)
    monkeypatch.setattr(limits, "UNPACKED_RATIO", 0)
    with pytest.raises(InvalidInput, match="unpacked bytes are more than the limit"):
        read(pack(tmp_path / "large.zip", root))


def test_tables_are_not_taken_for_images(tmp_path):
    root = tree(tmp_path / "a", ["0.png"])
    for at in range(3):
        (root / f"{at}.parquet").touch()
    paths = [root, root / "*.parquet", pack(tmp_path / "a.zip", root), root / "0.parquet"]
    assert not any(map(holds_images, paths))


def arrays(first, count=4):
    numbers = np.arange(first, first + count)
    return np.ones((count, 8, 8), np.uint8) * numbers[:, None, None].astype(np.uint8), numbers % 2


@pytest.mark.parametrize("keys", [("{}_images", "{}_labels"), ("x_{}", "y_{}"), ("X_{}", "Y_{}")])
def test_an_npz_with_splits(tmp_path, caplog, keys):
    path, splits = tmp_path / "a.npz", {"test": arrays(10), "train": arrays(0), "val": arrays(20)}
    np.savez(path, **{keys[at].format(s): splits[s][at] for s in splits for at in (0, 1)})
    assert read(path) == {0: "0", 1: "1", 2: "0", 3: "1"}
    assert "its split 'train' is read, and not 'test', 'val'" in caplog.text
    assert read(path / "test") == {10: "0", 11: "1", 12: "0", 13: "1"}
    with pytest.raises(InvalidInput, match=r"no split 'dev'\. Use one of 'test', 'train', 'val'"):
        read(path / "dev")


def test_npz_files_are_joined_by_their_classes_names(tmp_path):
    np.savez(tmp_path / "1.npz", images=arrays(0, 2)[0], labels=["ill", "ill"])
    np.savez(tmp_path / "2.npz", x=arrays(2, 2)[0], y=[[1, 0], [1, 0]], classes=["well", "ill"])
    assert read(tmp_path / "*.npz") == RIGHT


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", r"cannot be read: .*a\.csv"),
        ("file,label\nx,ill\ny,well", "no column of 'a.csv' holds"),
    ],
)
def test_a_table_that_labels_nothing_is_a_problem_only_without_class_folders(
    tmp_path, table, message
):
    (tree(tmp_path / "flat", FLAT) / "a.csv").write_text(table)
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path / "flat")
    (tree(tmp_path / "sorted", PLAIN) / "a.csv").write_text(table)
    assert read(tmp_path / "sorted") == RIGHT
