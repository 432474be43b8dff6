import base64
import io

import numpy as np
import pytest
from PIL import Image

from contribution_service.scoring import preview
from fedcore.data import infer_schema, load_samples
from fedcore.messages.schema import Column, ImageShape, Schema
from fedcore.samples import Samples


def test_a_table_is_shown_in_its_own_names_and_units(tmp_path):
    lines = ["income,rate,children,joined,plan,kind"] + [
        f"${1000 * (n % 60 + 1)},{n % 3 * 5}%,{n % 2 if n % 4 else ''},"
        f"2024-{n % 12 + 1:02}-01,{'gold' if n < 30 else 'basic'},{'a' if n < 60 else 'b'}"
        for n in range(120)
    ]
    (file := tmp_path / "seed.csv").write_text("\n".join(lines))
    schema = infer_schema([file], label="kind")
    seeds = load_samples(file, schema)
    shown = preview.preview_exam(schema, seeds, seeds.take(np.arange(30)))
    columns = {column.name: column for column in shown.columns}
    assert columns["income ($)"].bins[:2] == ["under 11,000", "11,000 to 21,000"]
    assert columns["income ($)"].classes[0].seeds[0] == pytest.approx(10 / 60, abs=1e-3)
    assert columns["rate (%)"].bins == ["0", "5", "10"]
    assert columns["children"].bins == ["0", "1", "(missing)"]
    assert columns["children"].classes[0].seeds == [0.25, 0.5, 0.25]
    assert columns["joined"].bins[0].startswith("before 2024-0")
    a, b = columns["plan"].classes
    assert columns["plan"].bins == ["basic", "gold"]
    assert (a.seeds, a.generated, b.seeds, b.generated) == ([0.5, 0.5], [0, 1], [1, 0], [0, 0])


def test_a_wide_table_of_many_classes_stays_small():
    columns = [Column(name=f"c{n}", type="number") for n in range(500)]
    schema = Schema(classes=list(map(str, range(100))), columns=columns)
    features = np.random.default_rng(0).normal(size=(300, 500)).astype(np.float32)
    features[:, 0], features[:290, 1] = 0, 0
    rows = Samples(features, np.arange(300) % 100)
    shown = preview.preview_exam(schema, rows, rows)
    assert len(shown.model_dump_json()) < 40_000
    assert len(shown.columns[0].bins) == 1 and len(shown.columns[1].bins) > 2


@pytest.mark.parametrize(("classes", "channels", "size"), [(2, 1, (384, 48)), (300, 3, (48, 48))])
def test_galleries_are_bounded(classes, channels, size):
    shape = ImageShape(height=96, width=96, channels=channels)
    schema = Schema(classes=list(map(str, range(classes))), image=shape)
    images = Samples(np.zeros((300, 96, 96, channels), np.uint8), np.arange(300) % classes)
    galleries = preview.preview_exam(schema, images, images).galleries
    assert len(galleries) == min(classes, preview.MOST_IMAGES)
    assert Image.open(io.BytesIO(base64.b64decode(galleries[0].png))).size == size
