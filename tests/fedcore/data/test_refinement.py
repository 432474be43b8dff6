import numpy as np
import pytest

from fedcore.data import infer_schema, limits, load_inputs, load_samples
from fedcore.data.refinement.declared import with_declared
from fedcore.data.refinement.merging import refine
from fedcore.data.refinement.proposing import in_words, propose
from fedcore.errors import InvalidInput
from fedcore.messages.proposal import MOST_ADDITIONS, Addition, Proposal


@pytest.fixture
def table(save):
    def table(cities, ages=None, name="site.csv"):
        ages = [30 + at % 7 for at in range(len(cities))] if ages is None else ages
        rows = [[*pair, "ab"[at % 2]] for at, pair in enumerate(zip(cities, ages, strict=True))]
        return save([["city", "age", "tier"], *rows], name)

    return table


@pytest.fixture
def final(table):
    return infer_schema([table(["Oslo", "Rome"] * 20, name="seed.csv")], label="tier")


@pytest.fixture
def provisional(final):
    return final.model_copy(update={"provisional": True})


def cities(*values):
    return Proposal(additions=[Addition(column="city", value=value) for value in values])


def test_only_what_many_rows_share_is_proposed(table, provisional):
    rows = ["OSLO"] * 50 + ["Lima"] * 6 + [" lima"] * 4 + ["Ann Lee"] * 9 + ["n/a"] * 11
    rows += ["x" * 101] * 30 + ["Bern"] * 20
    assert propose(table(rows), provisional) == cities("Bern", "", "Lima")
    assert propose(table(rows), provisional, 12) == cities("Bern")
    # In a large table, one customer can have many rows.
    large = table(["Oslo"] * 9961 + ["Ann Lee"] * 19 + ["Bern"] * 20)
    assert propose(large, provisional) == cities("Bern")


def test_a_refined_schema_keeps_every_place_and_encodes_what_was_added(table, provisional):
    site = table(["Rome"] + ["=Bern"] * 10 + [""] * 10 + ["Ann"], [33] * 12 + [""] * 10)
    schema = refine(provisional, {"north": propose(site, provisional)})
    assert schema.columns[1].categories == ["Oslo", "Rome", "=Bern"] and not schema.provisional
    assert load_samples(site, schema).features[[0, 1, 12, 21], 1:].tolist() == [
        [1, 0, 0, 1, 0, 0, 1, 0],
        [1, 0, 0, 0, 1, 0, 1, 0],
        [0, 1, 0, 0, 0, 1, 0, 1],
        [0, 1, 0, 0, 0, 1, 1, 0],
    ]


def test_the_words_for_a_proposal_leave_nothing_out_and_cannot_steer_a_terminal():
    proposal = cities(*map(str, range(40)), "", "\x1b[2J").model_copy(
        update={"doublings": {"age": 3}}
    )
    city, age = in_words(proposal)
    assert city.endswith("'38', '39', missing cells, '\\x1b[2J'") and city.count(",") == 41
    assert age == "column 'age': a scale 8 times as wide"


def test_no_site_crowds_out_another_and_the_order_of_joining_is_nothing(provisional):
    honest = [f"town {number}" for number in range(300)]
    proposals = {
        "a greedy one": cities(*(f"junk {number}" for number in range(MOST_ADDITIONS))),
        "north": cities(*honest),
        "south": cities(*map(str.upper, honest)),
        "west": cities("Lima"),
    }
    schema = refine(provisional, proposals)
    assert schema == refine(provisional, dict(reversed(proposals.items())))
    added = [value.lower() for value in schema.columns[1].categories[2:]]
    assert added == [*(f"junk {number}" for number in range(128)), "lima", *honest[:256]]


def test_the_schema_stays_narrow_enough_for_the_largest_site(provisional):
    rows = limits.ENCODED_VALUES // 10
    schema = refine(provisional, {"north": cities("", *"abcdefgh")}, rows)
    assert provisional.sample_shape < schema.sample_shape <= (10,)


def test_a_narrow_column_is_widened_for_two_sites_but_not_for_one(table, provisional):
    site = table(["Oslo"] * 600, [20 + at % 60 for at in range(600)])
    wide, cents = propose(site, provisional), Proposal(doublings={"age": 20})
    for lone in (cents, Proposal(doublings={"age": -20})):
        assert refine(provisional, {"a": lone, "b": Proposal()}).columns == provisional.columns
    before, after = (
        load_samples(site, schema).features[:, 0]
        for schema in (provisional, refine(provisional, {"a": cents, "b": wide}))
    )
    assert len(set(before)) < 30 and len(set(after)) == 60 and 1.5 < after.max() <= 3


def test_a_column_that_is_constant_in_the_seeds_gets_a_scale(table):
    schema = infer_schema([table(["Oslo"] * 30, [2020] * 30, "seed.csv")], label="tier")
    site = table(["Oslo"] * 300, [2000 + at % 30 for at in range(300)])
    refined = refine(schema, dict.fromkeys("ab", propose(site, schema)))
    before, after = (load_samples(site, one).features[:, 0] for one in (schema, refined))
    assert before.std() < 0.01 and after.std() > 100 * before.std() and len(set(after)) == 30


def test_a_code_for_no_value_does_not_widen_a_column(table, provisional):
    site = table(["Oslo"] * 100, [0] * 50 + [30, 36] * 25)
    assert propose(site, provisional) == Proposal()


def test_a_column_that_mostly_matches_nothing_stops_unless_its_values_can_be_added(
    table, final, provisional, caplog
):
    site = table(["O", "R"] * 20)
    with pytest.raises(InvalidInput, match=r"most of column 'city' matches no category.*'Oslo'"):
        load_samples(site, final)
    assert load_samples(site, with_declared(final, {"city": []})).features[:, -1].all()
    load_samples(site, provisional)
    assert "If they mean 'Oslo', 'Rome', write them so" in caplog.text
    # It has shown that there are more, so it is not stopped even if it gets no turn.
    full = refine(provisional, {"north": propose(site, provisional)}, limits.ENCODED_VALUES)
    assert load_samples(site, full).features[:, -1].all()
    with pytest.raises(InvalidInput, match="matches no category"):
        load_samples(table([f"customer {at}" for at in range(40)]), provisional)


@pytest.mark.parametrize("rows", [["Lima", "Bern"] * 9, ["Lima"] * 100])
def test_a_few_rows_or_one_region_of_its_own_are_read_as_other(table, final, rows):
    assert load_inputs(table(rows), final).features[:, -1].all()


@pytest.mark.parametrize(
    ("city", "saved", "read"),
    [("Москва", "cp1251", "cp1252"), ("Köln", "utf-8", "cp1252"), ("東京", "cp932", "gb18030")],
)
def test_a_category_in_the_wrong_encoding_is_not_taken_for_a_new_one(table, city, saved, read):
    schema = infer_schema([table([city, "Rome"] * 20, name="seed.csv")], label="tier")
    schema, garbled = (
        schema.model_copy(update={"provisional": True}),
        city.encode(saved).decode(read),
    )
    with pytest.raises(InvalidInput, match=f"the category '{city}' read in the wrong .* {saved}"):
        load_samples(table([garbled, "Rome"] * 20), schema)
    for rows in ([garbled, city, city], ["Казань", "Łódź", "大阪"]):
        assert load_samples(table(rows * 20), schema).features[0, -1] == 1


def test_a_column_of_many_rare_values_never_stops(table):
    seeds = table(["Oslo", "Rome"] * 15 + list("abcdefghij"), name="seed.csv")
    site = table([f"town {at}" for at in range(50)])
    assert load_samples(site, infer_schema([seeds], label="tier")).features[:, -1].all()


def test_declared_categories_count_although_the_seeds_lack_them(table):
    seeds = table([f"town {at}" for at in range(30)], name="seed.csv")
    inferred = infer_schema([seeds], label="tier", categories=["City", "age"])
    schema = with_declared(
        inferred, {"City": ["town 2", "Lima", "LIMA", "n/a"], "age": ["7", "30.0"]}
    )
    age, city = schema.used_columns
    assert (city.categories, city.missing) == (["Lima", "town 2"], True)
    assert age.categories == [*map(str, range(30, 37)), "7"]
    assert np.flatnonzero(load_samples(seeds, schema).features[:, -4]).tolist() == [2]
    with pytest.raises(InvalidInput, match="not the label"):
        with_declared(inferred, {"tier": ["c"]})
