"""Tables that lie beside images, and links within an archive of them."""

import tarfile

import pytest

from fedcore.data import limits
from fedcore.data.summary import summarise
from fedcore.errors import InvalidInput
from fedcore.settings.source import Source
from tests.fedcore.data.test_image_layouts import FLAT, PLAIN, RIGHT, SCHEMA, read, tree


@pytest.mark.parametrize("table", ["a,a\n1,2\n", "a,b\n1,2\n3,4\n5\n6,7\n"])
def test_a_faulty_table_beside_class_folders_is_skipped(tmp_path, table):
    (tree(tmp_path / "a", PLAIN) / "notes.csv").write_text(table)
    assert read(tmp_path / "a") == RIGHT


def test_a_table_never_replaces_class_folders_unasked(tmp_path):
    root = tree(tmp_path / "a", PLAIN)
    (root / "meta.csv").write_text("file,category\n0.png,in\n1.png,out\n2.png,in\n3.png,out\n")
    with pytest.raises(InvalidInput, match="the folders 'ill', 'well', or the table's 'in', 'out'"):
        read(root)
    assert read(root, SCHEMA) == RIGHT
    assert summarise(root, label="category").classes == {"in": 2, "out": 2}


def test_a_table_of_labels_is_read_as_stated_and_its_warnings_are_shown(tmp_path):
    root = tree(tmp_path / "a", FLAT)
    (root / "a.csv").write_text("0.png,un\n1.png,été\n2.png,très\n3.png,çà\n", "cp1252")
    with pytest.raises(InvalidInput, match=r"'a\.csv' has no header"):
        read(root)
    named = Source(path=root, column_names="file,label")
    assert ": a.csv: read as " in " ".join(summarise(named).notes)
    stated = named.model_copy(update={"encoding": "cp1252"})
    assert read(stated) == {0: "un", 1: "été", 2: "très", 3: "çà"}


def test_a_hard_link_counts_as_the_file_that_it_names(tmp_path, monkeypatch):
    root = tree(tmp_path / "a", PLAIN)

    def archive(name, target):
        link = tarfile.TarInfo("a/ill/again.png")
        link.type, link.linkname = tarfile.LNKTYPE, target
        with tarfile.open(tmp_path / name, "w") as tar:
            tar.add(root, "a")
            tar.addfile(link)
        return tmp_path / name

    assert summarise(archive("good.tar", "a/ill/0.png")).classes == {"ill": 3, "well": 2}
    with pytest.raises(InvalidInput, match="is a link"):
        summarise(archive("dangling.tar", "gone.png"))
    monkeypatch.setattr(limits, "UNPACKED_BYTES", sum((root / f).stat().st_size for f in PLAIN))
    monkeypatch.setattr(limits, "UNPACKED_RATIO", 0)
    with pytest.raises(InvalidInput, match="unpacked bytes"):
        summarise(archive("large.tar", "a/ill/0.png"))
