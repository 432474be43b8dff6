import shutil

import numpy as np
import pytest
from PIL import Image

from fedcore.data.seed_set import load_seeds
from fedcore.errors import InvalidInput
from fedcore.messages.schema import ImageShape, Schema
from fedcore.settings.defaults import with_defaults
from fedcore.settings.file import parse_settings
from fedcore.system.run_folder import RunFolder
from fedmerit.launch.packing import pack_folder
from fedmerit.launch.prepare import issue_central_identities, prepared
from fedmerit.launch.resume import check_inputs

WIDE = np.full((4, 8), 1023, np.uint16)


@pytest.fixture
def scans(tmp_path):
    root = tmp_path / "scans"
    root.mkdir()
    for at in range(4):
        Image.fromarray(WIDE).save(root / f"{at}.png")
    (root / "labels.csv").write_text("id,dx\n0,ill\n1,ill\n2,well\n3,well")
    return root


def test_the_settings_and_a_table_of_labels_reach_a_packed_service(scans, tmp_path):
    task = {"seed_data": "scans/*.png", "image_size": 8, "image_fit": "pad", "image_bits": 12}
    with prepared(parse_settings({"task": task}, tmp_path), tmp_path / "run") as folder:
        issue_central_identities(folder)
    pack_folder(folder, "gan", tmp_path / "gan")
    check_inputs(folder.requested(), folder)
    (scans / "labels.csv").write_text("id,dx\n0,well\n1,ill\n2,ill\n3,well")
    with pytest.raises(InvalidInput, match="has changed"):
        check_inputs(folder.requested(), folder)

    shutil.rmtree(scans)
    packed = RunFolder(tmp_path / "gan")
    seeds = load_seeds(packed.settings().task, packed.schema())[0]
    assert seeds.labels.tolist() == [0, 0, 1, 1]
    assert seeds.features[0, :, 0, 0].tolist() == [0, 0, 64, 64, 64, 64, 0, 0]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({}, ("residual", "muon", "shift")),
        ({"training": {"augment": False}}, ("residual", "muon", False)),
        ({"scoring": {"rule": "basic"}}, ("plain", "adam", False)),
        ({"model": {"name": "resnet18"}}, ("resnet18", "adam", False)),
    ],
)
def test_only_the_default_network_gets_its_recipe(tmp_path, document, expected):
    schema = Schema(classes=["a", "b"], image=ImageShape(height=8, width=8, channels=1))
    given = parse_settings({"task": {"seed_data": "x"}} | document, tmp_path)
    settings = with_defaults(given, schema)
    training = settings.training
    assert (settings.model.name, training.optimiser, training.augment) == expected
