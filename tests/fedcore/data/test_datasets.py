from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

from fedcore.data import infer_schema, load_samples, open_dataset
from fedmerit.demo.customers import write_customers


def test_one_written_row_is_read_as_in_the_whole_file(grid, save, tmp_path):
    for row in grid[1:]:
        row[3] = f"{int(row[3]):,}".replace(",", ".")
        row[4] = row[4].replace(".", ",")
        row[5] = "/".join(row[5].split("-")[::-1])
    path = save([["Title"], *grid], delimiter=";", encoding="cp1252")
    schema, dataset = infer_schema([path], label="tier"), open_dataset(path, "tier")
    whole = load_samples(path, schema)
    assert (dataset.classes, len(dataset), dataset.is_images) == (schema.classes, 36, False)
    np.testing.assert_array_equal(dataset.labels, whole.labels)
    for row in range(len(dataset)):
        written = dataset.write(np.array([row]), np.array([2]), tmp_path / "site.1")
        part = load_samples(written, schema)
        np.testing.assert_array_equal(part.features, whole.features[[row]])
        assert (written.name, part.labels.tolist()) == ("site.1.csv", [2])


def test_an_ignored_column_is_not_interpreted(grid, save):
    for row in grid[1:]:
        row[5] = "01/02/2024"
    assert len(open_dataset(save(grid), "tier", ignore=["joined"])) == 36


def test_a_folder_of_mixed_sizes(tmp_path):
    for at, side in enumerate([16, 16, 16, 40]):
        (folder := tmp_path / "all" / "ab"[at % 2]).mkdir(parents=True, exist_ok=True)
        Image.effect_mandelbrot((side, side), (-2, -1, 1, at), 20).save(folder / f"{at}.png")
    dataset, schema = open_dataset(tmp_path / "all"), infer_schema([tmp_path / "all"])
    rows = np.array([3, 0])
    written = dataset.write(rows, dataset.labels[rows], tmp_path / "site", lambda x: 255 - x)
    expected = load_samples(tmp_path / "all", schema).take(rows)
    np.testing.assert_array_equal(load_samples(written, schema).features, 255 - expected.features)
    np.testing.assert_array_equal(load_samples(written, schema).labels, expected.labels)


def test_demo_images():
    dataset = open_dataset(files("fedmerit.demo") / "fashion.npz")
    assert dataset.is_images and np.bincount(dataset.labels).tolist() == [800] * 10


def test_demo_table(tmp_path):
    for name in ("a.csv", "b.csv"):
        write_customers(tmp_path / name, 1000, seed=3)
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    dataset = open_dataset(tmp_path / "a.csv", "tier")
    assert dataset.classes == ["good", "ordinary", "premium"]
    assert np.bincount(dataset.labels) == pytest.approx([540, 260, 200], abs=60)
