"""A wrong guess at a file's encoding never makes one word into two categories or classes."""

import chardet
import pytest

from fedcore.data import infer_schema, load_samples
from fedcore.data.refinement.merging import refine
from fedcore.data.refinement.proposing import propose
from fedcore.data.summary import summarise
from fedcore.errors import InvalidInput
from fedcore.settings.source import Source

FRENCH = ["élevé", "très bas"]


@pytest.fixture
def table(save):
    def table(words, name, encoding="utf-8", title="word"):
        rows = [[word, at % 7, "ab"[at % 3 // 2]] for at, word in enumerate(words * 30)]
        return save([[title, "age", "tier"], *rows], name, encoding)

    return table


@pytest.fixture
def guess(monkeypatch):
    """Windows-1250, unless another is named. It has é where Windows-1252 has, but č for è."""
    found = {"encoding": "cp1250"}

    def detect(content, **_):
        return {"encoding": "utf-8"} if "\ufffd" not in content.decode(errors="replace") else found

    monkeypatch.setattr(chardet, "detect", detect)
    return found


@pytest.mark.parametrize("label", ["tier", "word"])
@pytest.mark.parametrize("encodings", [("utf-8", "cp1252"), ("cp1252", "utf-8")])
@pytest.mark.parametrize("wrong", ["cp1250", "cp775", "mac-latin2"])
def test_the_site_or_the_seed_data_is_misread(table, guess, label, encodings, wrong):
    guess["encoding"] = wrong
    schema = infer_schema([table(FRENCH, "seed.csv", encodings[0])], label=label)
    with pytest.raises(InvalidInput, match="in the wrong text encoding"):
        load_samples(table(["élevé", "Très_bas"], "site.csv", encodings[1]), schema)


def test_the_warning_shows_each_letter(table, guess):
    notes = summarise(table(["élevé", "été", "aisé", "marié", "très"], "a.csv", "cp1252")).notes
    assert "'trčs'" in notes[0]


def test_two_sites_propose_one_word_in_two_spellings(table, guess):
    schema = infer_schema([table(["x", "y"], "seed.csv")], label="tier")
    right, wrong = table(FRENCH, "right.csv"), table([*FRENCH, "Sète"], "wrong.csv", "cp1252")
    final = refine(schema, {file.name: propose(file, schema) for file in (right, wrong)})
    with pytest.raises(InvalidInput, match="'trčs bas', which may be the category 'très bas'"):
        load_samples(wrong, final)
    stated = load_samples(Source(path=wrong, encoding="cp1252"), final)
    assert (stated.features[:2] == load_samples(right, final).features[:2]).all()


def test_the_files_of_a_glob_differ(table, guess):
    table(FRENCH, "a.csv")
    with pytest.raises(InvalidInput, match="in the wrong text encoding"):
        summarise(table(FRENCH, "b.csv", "cp1252").with_name("*.csv"), label="tier")


def test_a_misread_header_is_explained(table, guess):
    schema = infer_schema([table(["x", "y"], "seed.csv", title="critère")], label="tier")
    site = table(["x", "y"], "site.csv", "cp1252", "critère")
    with pytest.raises(InvalidInput, match="the column 'critère' read in the wrong"):
        load_samples(site, schema)
    with pytest.raises(InvalidInput, match="the column 'critère' read in the wrong"):
        summarise(site, label="critère")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1251"])
def test_letters_that_are_categories_of_their_own(table, guess, encoding):
    guess["encoding"] = "cp1251"
    schema = infer_schema([table(list("БГДЖ"), "seed.csv")], label="tier")
    site = table(list("БГДЖЗИЛПФЦЧШ" if encoding == "cp1251" else "ЗИЛПФЦЧШ"), "a.csv", encoding)
    assert len(load_samples(site, schema.model_copy(update={"provisional": True})))
