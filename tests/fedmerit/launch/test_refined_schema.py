import pytest

from fedcore.data import infer_schema
from fedcore.messages.tasks import Architecture
from fedcore.models.model_file import ModelCard, pack_model
from fedcore.models.networks import blank_classifier
from fedcore.models.state_dict import take_state
from fedcore.settings.file import parse_settings
from fedcore.system.files import write_durably
from fedmerit.launch.prepare import prepared

MODULE = "import torch\ndef build_model(shape, classes): return torch.nn.Linear({}, classes)"


@pytest.fixture
def schema_of(tmp_path):
    for name, cities in {"seed": "Oslo Rome", "north": "Oslo Lima", "south": "Bern Rome"}.items():
        rows = [f"{city},{tier}" for city in cities.split() for tier in "ab" * 10]
        (tmp_path / f"{name}.csv").write_text("\n".join(["city,tier", *rows]))

    def schema_of(out="run", sites=("north", "south"), model=None, **task):
        document = {
            "task": {"seed_data": "seed.csv", "label": "tier", **task},
            "model": model or {},
            "sites": [{"name": name, "data": f"{name}.csv"} for name in sites],
        }
        with prepared(parse_settings(document, tmp_path), tmp_path / out) as folder:
            assert not folder.schema().provisional
            return folder.schema()

    return schema_of


def test_listed_sites_and_the_operator_add_categories(schema_of):
    schema = schema_of(categories={"city": ["Pisa", 7]})
    assert schema.columns[0].categories == ["Oslo", "Rome", "7", "Pisa", "Bern", "Lima"]
    assert schema_of("fixed", refine_schema=False).columns[0].categories == ["Oslo", "Rome"]


@pytest.mark.parametrize(("width", "features"), [("shape[0]", 5), ("3", 3)])
def test_a_custom_model_gets_the_width_that_it_can_take(schema_of, tmp_path, width, features):
    (tmp_path / "net.py").write_text(MODULE.format(width))
    assert schema_of(model={"name": "custom", "code": "net.py"}).sample_shape == (features,)


@pytest.mark.parametrize("was_refined", [False, True])
def test_an_earlier_runs_model_brings_its_schema(schema_of, tmp_path, was_refined):
    earlier = infer_schema([tmp_path / "seed.csv"], label="tier")
    earlier = schema_of("first", ["north"]) if was_refined else earlier
    state = take_state(blank_classifier(earlier, Architecture()))
    card = ModelCard(data_schema=earlier, architecture=Architecture())
    write_durably(tmp_path / "first.safetensors", *pack_model(state, card))
    assert schema_of(model={"weights": "first.safetensors"}) == earlier
