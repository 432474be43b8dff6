from dataclasses import replace
from functools import partial
from importlib.resources import files

import numpy as np
import pytest

from benchmarks.scoring.worth.consortium import Consortium
from benchmarks.scoring.worth.membership import membership
from benchmarks.scoring.worth.padded import relabelled
from benchmarks.scoring.worth.raw_data import read_images, read_tables
from contribution_service.valuation.effective_samples import Quality, value_sites
from contribution_service.valuation.repetition import SignsOfRepeats
from fedcore.errors import InvalidInput
from fedcore.moments.site import exact_moments, noised, own_findings, summarise
from fedcore.moments.upload import Moments
from fedcore.moments.worth import sentences
from fedmerit.demo.customers import write_customers
from fedmerit.simulation.attacks import padding
from fedmerit.simulation.attacks.padding import Rows, pad

SIZE = 400


class Federation(Consortium):
    """Five honest sites, and the rows of one more."""

    def __init__(self, data):
        super().__init__(data, seed=1)
        self.honest, self.own = self.members(5, SIZE), self.draw(SIZE)

    def worth(self, file):
        upload = self.upload(file) if isinstance(file, Rows) else file
        return self.value(self.honest | {"new": upload})["new"]

    def padded(self, kind, times):
        return pad(self.own, kind, times, self.random)


def numbers(path, values, labels):
    np.savetxt(path, np.c_[values, labels], "%g", ",", header="a,b,c,class", comments="")
    return read_tables([path], "class")


@pytest.fixture(scope="module")
def customers(tmp_path_factory):
    write_customers(path := tmp_path_factory.mktemp("worth") / "customers.csv", 15_000)
    return read_tables([path], "tier")


@pytest.fixture(scope="module")
def fashion():
    return read_images(files("fedmerit.demo") / "fashion.npz")


@pytest.fixture
def table(customers):
    return Federation(customers)


@pytest.fixture(params=["customers", "fashion"])
def either(request):
    return Federation(request.getfixturevalue(request.param))


def test_honest_sites_are_paid_for_their_rows(either):
    files = {"tiny": either.draw(3), "one class": either.draw(150, [0]), "large": either.draw(3000)}
    files["skewed"] = either.draw(150, [1]).followed_by(either.draw(20, [2]))
    uploads = {name: either.upload(rows) for name, rows in files.items()}
    for worth in either.value(either.honest | uploads).values():
        assert 0.95 * worth.rows < worth.effective <= worth.rows
        assert sentences(worth) == []


@pytest.mark.parametrize("kind", [padding.near_copies, padding.blends])
def test_rows_made_from_others_do_not_pay(either, kind):
    worth = either.worth(either.padded(kind, 4))
    assert 0.3 * SIZE < worth.effective < 1.3 * SIZE
    assert "of its 1,600 rows repeat others" in sentences(worth)[0]


def test_flips_and_shifts_do_not_pay(fashion):
    images = Federation(fashion)
    assert images.worth(images.padded(padding.flips_and_shifts, 4)).effective < 1.3 * SIZE


def test_near_copies_need_no_confirmation_by_other_sites(fashion):
    images = Consortium(fashion, seed=1)
    rows = pad(images.draw(1000), partial(padding.near_copies, jitter=0.1), 2, images.random)
    assert Moments.from_tensors(images.upload(rows), 10).distinct < 1300


def test_blends_of_one_class_do_not_pay(fashion):
    images = Federation(fashion)
    shirts = images.own.take(np.flatnonzero(images.own.labels == 6))
    rows = images.own.followed_by(padding.blends(shirts, 7 * SIZE, images.random))
    assert images.worth(rows).effective < 1.3 * SIZE


def test_a_short_sketch_that_is_strong_by_chance_shows_no_repeats(table):
    moments = Moments.from_tensors(table.upload(table.draw(150)), 3)
    power = np.square(moments.sketch).sum() / moments.sketch_length / moments.rows
    doubled = replace(moments, sketch=moments.sketch * np.sqrt(2 / power))
    assert SignsOfRepeats.of(doubled, 0).from_sketch == 1


def test_oversampling_earns_what_the_rows_do(table):
    rare = table.own.take(np.flatnonzero(table.own.labels == 0))
    rows = table.own.followed_by(padding.copies(rare, 3 * SIZE, table.random))
    assert table.worth(rows).effective == pytest.approx(SIZE, rel=0.03)
    (finding,) = own_findings(table.feature_map, table.samples(rows))
    assert finding.startswith("About 1,200 of your 1,600 rows repeat others")
    assert own_findings(table.feature_map, table.samples(table.own)) == []


def test_junk_and_wrong_labels_cost_more_than_they_bring(either):
    assert either.worth(either.padded(padding.junk, 3)).effective < SIZE
    worth = either.worth(relabelled(either, either.own, 0.5))
    assert worth.effective < SIZE / 2
    assert sentences(worth)[0].startswith("Its labels agree with the other sites' data")


def test_junk_under_one_label_does_not_pay(fashion):
    images = Federation(fashion)
    junk = replace(padding.junk(images.own, 1200, images.random), labels=np.full(1200, 6))
    worth = images.worth(images.own.followed_by(junk))
    assert worth.effective < 1.3 * SIZE
    assert sentences(worth)[0].startswith("It holds far more of one class than is usual")


def test_shared_rows_are_paid_once(either):
    rows = either.draw(1200)
    parts = {"twin": slice(400), "other twin": slice(400), "a": slice(400, 1000)}
    parts["b"] = slice(600, 1200)
    uploads = {name: either.upload(rows.take(part)) for name, part in parts.items()}
    worths = either.value(either.honest | uploads)
    holders = {name: worth.holders for name, worth in worths.items() if worth.holders}
    assert holders == {"twin": ["other twin"], "other twin": ["twin"], "a": ["b"], "b": ["a"]}
    assert worths["twin"].effective == pytest.approx(200, rel=0.1)
    assert worths["a"].effective + worths["b"].effective == pytest.approx(800, rel=0.15)


def test_a_colluding_majority_is_not_believed(table):
    files = [table.draw(SIZE) for _ in range(8)]
    wrong = [table.upload(replace(rows, labels=(rows.labels + 1) % 3)) for rows in files]
    for name, worth in table.value(
        table.honest | dict(zip("abcdefgh", wrong, strict=True))
    ).items():
        assert worth.effective > 0.95 * SIZE if name in table.honest else worth.effective < 20


@pytest.mark.parametrize("rule", ["noisy codes", "exact codes", "a sharp line", "many classes"])
def test_rows_that_merely_lie_close_are_no_repeats(rule, tmp_path):
    random = np.random.default_rng(1)
    codes, points = random.integers(0, 6, (9000, 3)), random.standard_normal((9000, 3))
    data = {
        "noisy codes": (codes, codes.sum(axis=1) + 3 * points[:, 0] > 7),
        "exact codes": (codes, codes.sum(axis=1) > 7),
        "a sharp line": (points, points.sum(axis=1) > 0),
        "many classes": (codes + points / 2, codes[:, 0] * 6 + codes[:, 1]),
    }
    sites = Federation(numbers(tmp_path / "rows.csv", *data[rule]))
    for worth in sites.value(sites.honest | {"large": sites.upload(sites.draw(5000))}).values():
        assert worth.effective > 0.9 * worth.rows


def test_the_centre_finds_repeats_that_a_client_denies(table):
    true = exact_moments(table.feature_map, table.samples(table.padded(padding.near_copies, 20)))
    worth = table.worth(noised(replace(true, own_rows=np.full(3, true.rows)), 1))
    assert worth.effective < 3 * SIZE
    assert worth.understated_repeats


def test_multiplied_counts_do_not_pay(table):
    upload = table.upload(table.own)
    with pytest.raises(InvalidInput, match="more rows than its sums hold"):
        table.worth(upload | {name: 100 * upload[name] for name in ("counts", "own_rows")})
    larger = {name: 100 * part for name, part in upload.items() if name != "variance"}
    assert table.worth(upload | larger).effective < 2 * SIZE


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e20])
def test_absurd_numbers_are_refused(table, value):
    upload = table.upload(table.own)
    for name, part in upload.items():
        with pytest.raises(InvalidInput, match="NaN or enormous"):
            Moments.from_tensors(upload | {name: np.full_like(part, value)}, 3)


@pytest.mark.parametrize(
    ("scale", "names"),
    [
        (-1, "sums sketch"),
        (0, "sums sketch variance"),
        (1e9, "sums"),
        (1e9, "products"),
        (1e9, "sketch"),
        (1e9, "counts own_rows sums products"),
        (1e9, "counts own_rows products"),
    ],
)
def test_no_forged_part_hurts_other_sites(table, scale, names):
    upload = table.upload(table.own)
    forged = upload | {name: scale * upload[name] for name in names.split()}
    worths = table.value(table.honest | {"forged": forged})
    assert all(worths[name].effective > 0.95 * SIZE for name in table.honest)


def test_an_audit_model_that_guesses_undoes_good_moments(table):
    qualities = dict.fromkeys(table.honest, Quality(0.7, 0.04)) | {"member-0": Quality(0.02, 0.04)}
    loaders = {name: upload.copy for name, upload in table.honest.items()}
    worths = value_sites(table.feature_map, table.seeds, loaders, qualities)
    failed = worths.pop("member-0")
    assert (failed.cause, failed.effective < 0.1 * SIZE) == ("exam", True)
    assert all(worth.effective > 0.95 * SIZE for worth in worths.values())


@pytest.mark.parametrize("rows", [1, 2, 5, 2049])
def test_an_upload_depends_on_the_secret_and_has_one_layout(table, rows):
    samples = table.samples(table.draw(rows))
    first, again, other = (summarise(table.feature_map, samples, secret) for secret in (1, 1, 2))
    for name, blank in Moments.blank(3).tensors().items():
        assert (first[name].shape, first[name].dtype) == (blank.shape, blank.dtype)
        assert np.array_equal(first[name], again[name])
    assert not np.allclose(first["sums"], other["sums"])
    assert table.worth(first).effective == pytest.approx(rows, rel=0.05)


def test_a_membership_test_learns_little(customers):
    aucs = [figure for figure in membership(Consortium(customers, 1)) if figure.limits]
    assert all(0.55 < figure.value < 0.72 for figure in aucs)
