import re
from pathlib import Path

import pytest

from fedcore.errors import InvalidInput
from fedcore.settings.file import load_settings

ROOT = Path(__file__).parents[2]
SEED = '[task]\nseed_data = "seed.csv"\n'


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "federation.toml").write_text(text, encoding=encoding)
    return load_settings(tmp_path / "federation.toml")


def test_paths_are_relative_to_a_file_that_notepad_saved(tmp_path):
    settings = load(tmp_path, SEED.replace("\n", "\r\n"), "utf-8-sig")
    assert settings.task.seed_data[0].path == tmp_path / "seed.csv"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "task.seed_data is missing"),
        ("[task", "is not TOML"),
        (SEED + "[training]\nround = 3", "training.round is not a setting. Did you mean rounds?"),
        (SEED + "[Training]", "Training is not a setting. Did you mean training?"),
        (SEED + "[training]\nrounds = 0", "training.rounds is 0, but it should be greater"),
        (SEED + "[training]\nlearning_rate = nan", "training.learning_rate is nan"),
        (SEED + '[scoring]\nrule = "fair"', "'audited', 'basic' or 'none'"),
        (SEED + "[scoring]\nevery = 21", "never scores"),
        (SEED + "[scoring]\nrounds = []", "never scores"),
        (SEED + "[scoring]\nrounds = [3, 21]", "scoring.rounds has 21, but training.rounds is 20"),
        (SEED + "[scoring]\nrounds = [3]\nevery = 2", "not both"),
        (SEED + '[[sites]]\nname = "north"', "sites[1].data is missing"),
        (SEED + '[[sites]]\nname = "a"\ndata = "a"\nbehavior = "scale"', "Did you mean behaviour?"),
        (SEED + '[[sites]]\nname = "../up"\ndata = "a"', "may not hold slashes"),
        (
            SEED + '[[sites]]\nname = "a"\ndata = "a"\n[[sites]]\nname = "A"\ndata = "b"',
            "two sites are named",
        ),
        (
            SEED + '[[sites]]\nname = "a"\ndata = "a"\nagreed_samples = -1',
            "sites[1].agreed_samples is -1",
        ),
        (
            '[task]\nseed_data = [{path = "s", site = "b"}]\n[[sites]]\nname = "a"\ndata = "a"',
            "'b' is not one of the listed",
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InvalidInput, match=re.escape(message)):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples").glob("*.toml")), ids=lambda path: path.stem
)
def test_the_published_experiments_have_sixty_sites(path):
    assert sum(group.sites for group in load_settings(path).groups) == 60


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ('"postgresql://me:s3cret@db/crm"', "a URL is not read as a path"),
        ('{ path = "env:postgresql://me:s3cret@db/crm", query = "x" }', "a URL is not read"),
        ('{ path = "env:password=s3cret", query = "x" }', "a variable's name alone"),
        ('"env:CRM"', "a database needs `query`"),
        ('{ path = "a.csv", encoding = "latin-99" }', "should be a text encoding"),
        ('{ path = "a.csv", delimeter = ";" }', "Did you mean delimiter?"),
    ],
)
@pytest.mark.parametrize("key", ["seed_data", "test_data"])
def test_a_wrong_source_is_explained_without_its_password(tmp_path, key, data, words):
    task = {"seed_data": '"seed.csv"', key: data}
    lines = "".join(f"{name} = {value}\n" for name, value in task.items())
    (file := tmp_path / "federation.toml").write_text(f"[task]\n{lines}")
    with pytest.raises(InvalidInput) as error:
        load_settings(file)
    assert words in str(error.value) and "s3cret" not in str(error.value)
