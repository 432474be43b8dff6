from collections import Counter

import numpy as np
import pytest

from fedcore.settings.file import parse_settings
from fedmerit.simulation.split import split_into_files

CLASSES, ROWS, SEEDS = 4, 1000, 40


def split(tmp_path, groups, seed=1, classes=CLASSES):
    """Each site's rows, by their numbers."""
    numbers = np.arange(ROWS)
    images = np.stack(np.divmod(numbers, 256), axis=1).astype(np.uint8).reshape(-1, 1, 2, 1)
    np.savez(tmp_path / "all.npz", images=images, labels=numbers % classes)
    document = {
        "training": {"random_seed": seed},
        "split": {"data": "all.npz", "seed_samples": SEEDS},
        "groups": [{"name": f"g{at}", **group} for at, group in enumerate(groups)],
    }
    settings = split_into_files(parse_settings(document, tmp_path), tmp_path / "split")
    paths = [settings.task.seed_data[0].path, *(site.data.path for site in settings.sites)]
    seeds, *sites = (np.load(path)["images"].reshape(-1, 2) @ [256, 1] for path in paths)
    assert all(len(set(rows)) == len(rows) and not set(rows) & set(seeds) for rows in sites)
    assert set(seeds % classes) == set(range(classes))
    return sites


def repeated(sites):
    return sum(count > 1 for count in Counter(np.concatenate(sites).tolist()).values())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "group",
    [
        {"sites": 4, "samples": 200, "dirichlet": 0.1},
        {"sites": 8, "samples": 120, "dirichlet": 1},
        {"sites": 8, "samples": 120},
        {"sites": 4, "samples": 240, "classes": 1},
    ],
)
def test_sites_share_no_row_while_there_are_enough(tmp_path, caplog, group, seed):
    sites = split(tmp_path, [group], seed)
    assert [len(rows) for rows in sites] == [group["samples"]] * group["sites"]
    assert max(len(set(rows % CLASSES)) for rows in sites) <= group.get("classes", CLASSES)
    assert repeated(sites) == 0 and "several sites" not in caplog.text


def test_a_mix_that_cannot_be_kept_is_reported(tmp_path, caplog):
    split(tmp_path, [{"sites": 2, "samples": 100, "dirichlet": 0.01}])
    assert not caplog.text
    split(tmp_path, [{"samples": 400, "dirichlet": 0.01}])
    assert "some classes ran out, so 'g0' got more of the others" in caplog.text


def test_too_few_rows_are_reused_sparingly_and_counted(tmp_path, caplog):
    count = repeated(split(tmp_path, [{"sites": 2, "samples": 550}]))
    assert count == 1100 - (ROWS - SEEDS)
    assert f"only 960 are left for them, so several sites have the same {count}" in caplog.text


def test_classes_that_cannot_be_kept_apart_are_reported(tmp_path, caplog):
    count = repeated(split(tmp_path, [{"sites": 5, "samples": 150, "classes": 1}]))
    assert count == 60
    assert "hold ran out, so several sites have the same 60 samples" in caplog.text


def test_a_sites_own_rows_never_repeat_those_that_it_shares(tmp_path):
    twin = {"samples": 900, "shares_with": "g0", "shared_fraction": 0.5}
    assert [len(rows) for rows in split(tmp_path, [{"samples": 900}, twin])] == [900, 900]


def test_the_seeds_hold_every_class_however_many_there_are(tmp_path):
    assert len(split(tmp_path, [{"samples": 600}], classes=100)[0]) == 600
