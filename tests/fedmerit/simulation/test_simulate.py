"""Small versions of the benchmark's cheats and honest sites, through the whole round loop."""

from statistics import mean

import numpy as np
import pytest

from fedcore.data import load_samples, open_dataset
from fedcore.errors import FedmeritError
from fedcore.settings.file import parse_settings
from fedmerit import api
from fedmerit.demo.customers import write_customers
from fedmerit.launch.prepare import prepared
from fedmerit.simulation import simulate

REASONS = {
    "one-batch": "single training step",
    "free-rider": "unchanged",
    "noisy-free-rider": "random noise",
    "replay": "replay",
    "constant": "constant",
    "label-flip": "wrong labels",
    "sign-flip": "wrong",
    "scale": "scaled up",
    "turncoat": "wrong labels",
}


def federation(table, groups, rounds=5, /, **scoring):
    return {
        "task": {"label": "tier"},
        "training": {"rounds": rounds},
        "scoring": {"audit_steps": 100, **scoring},
        "gan": {"steps": 60},
        "split": {"data": table, "test_samples": 1000},
        "groups": [{"samples": 600, "measure_gain": False, **group} for group in groups],
    }


def play(document, out):
    with prepared(parse_settings(document, out), out) as folder:
        return simulate(folder)


def by_name(report):
    return {site.name: site for site in report.sites}


@pytest.fixture(scope="module")
def cheats(customer_table, tmp_path_factory):
    behaviours = [*REASONS, "copycat", "share-liar", "count-liar", "sharpen"]
    groups = [
        {"name": "source"},
        {"name": "honest", "sites": 3},
        *({"name": name, "behaviour": name} for name in behaviours),
        {"name": "unagreed", "behaviour": "count-liar", "agreed_samples": False},
    ]
    return play(federation(customer_table, groups, 10), tmp_path_factory.mktemp("cheats"))


def gain(report, name):
    usual = mean(site.contribution for site in report.sites if site.name.startswith("honest"))
    return by_name(report)[name].contribution / usual


@pytest.mark.parametrize("name", REASONS)
def test_a_cheat_earns_next_to_nothing_and_the_report_says_why(cheats, name):
    assert gain(cheats, name) < 0.1
    assert REASONS[name] in by_name(cheats)[name].reason


def test_a_copycat_and_its_source_share_one_share(cheats):
    assert gain(cheats, "copycat") + gain(cheats, "source") == pytest.approx(1, abs=0.1)
    assert by_name(cheats)["source"].status == "active"
    assert [site.name for site in cheats.sites if "copy" in site.flags] == ["copycat", "source"]


def test_liars_gain_little_and_are_flagged(cheats):
    sites = by_name(cheats)
    liars = ("share-liar", "count-liar", "unagreed")
    assert max(gain(cheats, name) for name in (*liars, "sharpen")) < 1.1
    assert [sites[name].flags for name in liars] == [["shares"], ["count"], []]
    assert [sites[name].samples_credited for name in liars] == [600, 600, 60_000]
    assert sites["unagreed"].samples_effective == pytest.approx(600, rel=0.05)
    assert "covers only 600 of the claimed rows" in sites["unagreed"].reason


def test_the_model_is_good_despite_the_cheats(cheats):
    assert cheats.model.test_accuracy > 0.78
    assert sum(site.contribution for site in cheats.sites) == pytest.approx(1)


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_odd_but_honest_sites_stay_through_a_long_run(customer_table, tmp_path, optimiser):
    groups = [
        {"name": "large", "samples": 1000},
        {"name": "small", "samples": 100},
        {"name": "tiny", "samples": 5},
        {"name": "one-class", "samples": 100, "classes": 1},
        {"name": "skewed", "samples": 200, "dirichlet": 0.3},
        {"name": "noisy", "samples": 300, "wrong_labels": 0.4},
    ]
    document = federation(customer_table, groups, 25)
    document["training"]["optimiser"] = optimiser
    sites = by_name(play(document, tmp_path))
    assert {site.status for site in sites.values()} == {"active"}
    assert 5 < sites["large"].contribution / sites["small"].contribution < 15
    assert sites["noisy"].quality < sites["large"].quality


def test_repeating_rows_does_not_pay(customer_table, tmp_path):
    data = open_dataset(customer_table, "tier")
    parts = {
        "seed": list(range(200)),
        "plain": list(range(200, 500)),
        "padded": list(range(500, 800)) * 4,
    }
    files = {
        name: data.write(rows, data.labels[rows], tmp_path / name) for name, rows in parts.items()
    }
    document = federation(customer_table, [], 1) | {"split": None}
    document["task"]["seed_data"] = files.pop("seed")
    document["sites"] = [{"name": name, "data": path} for name, path in files.items()]
    padded = by_name(play(document, tmp_path / "run"))["padded"]
    assert (padded.samples_claimed, padded.samples_credited) == (1200, 1200)
    assert padded.samples_effective == pytest.approx(300, rel=0.05)
    assert padded.contribution == pytest.approx(0.5, abs=0.05) and "repeat" in padded.reason


def test_a_site_gains_nothing_by_supplying_the_seeds_that_it_holds(customer_table, tmp_path):
    data = open_dataset(customer_table, "tier")
    parts = {"own": list(range(60)), "centre": list(range(60, 120)), "other": list(range(120, 180))}
    own, centre, other = (
        data.write(rows, data.labels[rows], tmp_path / name) for name, rows in parts.items()
    )
    qualities = []
    for run, supplied in enumerate([{"path": own}, {"path": own, "site": "north"}]):
        document = federation(customer_table, [], 1, samples_per_class=0) | {"split": None}
        document["task"]["seed_data"] = [centre, supplied]
        document["sites"] = [{"name": "north", "data": own}, {"name": "south", "data": other}]
        qualities.append([site.quality for site in play(document, tmp_path / str(run)).sites])
    assert qualities[1][0] < qualities[0][0] - 0.03
    assert qualities[1][1] == qualities[0][1]


def test_the_test_data_steers_nothing(customer_table, tmp_path):
    document = federation(customer_table, [{"name": "site", "sites": 2}], 2, every=1)
    reports = []
    for name in ("first", "second"):
        reports.append(play(document, tmp_path / name))
        document["task"]["test_data"] = tmp_path / "first" / "split" / "seed.csv"
        document["split"]["test_samples"] = 0
        document["sites"] = [
            {"name": site.name, "data": tmp_path / "first" / "split" / "sites" / f"{site.name}.csv"}
            for site in reports[0].sites
        ]
        document["groups"] = []
    first, second = reports
    assert first.model.test_accuracy != second.model.test_accuracy
    assert (first.sites, first.model.sha256) == (second.sites, second.model.sha256)


@pytest.mark.parametrize(
    "scoring",
    [
        {"aggregation": "weighted", "share_basis": "all", "every": 2},
        {"aggregation": "mean", "share_basis": "sample", "rounds": [2]},
    ],
)
def test_the_basic_rule_drops_a_flipper_and_weights_from_the_next_round(
    customer_table, tmp_path, scoring
):
    groups = [{"name": "honest", "sites": 3}, {"name": "flipper", "behaviour": "label-flip"}]
    document = federation(
        customer_table, groups, 3, rule="basic", exclusion_threshold=0.3, **scoring
    )
    report = play(document | {"gan": {"steps": 200, "width": 8}}, tmp_path)
    assert set(report.rounds[1].weights.values()) == {0.25}
    assert list(report.rounds[1].excluded) == ["flipper"]
    expected = {
        site.name: site.contribution if scoring["aggregation"] == "weighted" else 1 / 3
        for site in report.sites[1:]
    }
    assert report.rounds[2].weights == pytest.approx(expected)


def test_more_rounds_continue_a_run_to_the_same_model(customer_table, tmp_path):
    def run(rounds, out):
        document = federation(customer_table, [{"name": "site", "sites": 2}], rounds, every=2)
        document["training"]["schedule"] = "constant"  # a cosine depends on the number of rounds
        return play(document, tmp_path / out)

    run(2, "resumed")
    resumed, whole = run(3, "resumed"), run(3, "whole")
    assert (resumed.model.sha256, resumed.sites) == (whole.model.sha256, whole.sites)


def test_a_run_of_nothing_but_cheats_stops_with_the_reasons_kept(customer_table, tmp_path):
    with pytest.raises(FedmeritError, match="excluded"):
        play(federation(customer_table, [{"name": "idle", "behaviour": "free-rider"}]), tmp_path)
    assert "free riding" in (tmp_path / "report.json").read_text()
    assert not (tmp_path / "model.safetensors").exists()


def test_groups_get_what_they_ask_for(customer_table, tmp_path):
    groups = [
        {"name": "noisy", "samples": 400, "wrong_labels": 0.25},
        {"name": "narrow", "sites": 2, "classes": 2},
    ]
    with prepared(parse_settings(federation(customer_table, groups), tmp_path), tmp_path) as folder:
        settings, schema = folder.settings(), folder.schema()
    whole = load_samples(customer_table, schema)
    truth = {row.tobytes(): label for row, label in zip(whole.features, whole.labels, strict=True)}
    paths = [
        settings.task.seed_data[0].path,
        settings.task.test_data,
        *(site.data for site in settings.sites),
    ]
    seeds, _, noisy, narrow, _ = parts = [load_samples(path, schema) for path in paths]
    assert (
        len({row.tobytes() for part in parts for row in part.features}) == 200 + 1000 + 400 + 1200
    )
    assert sorted(seeds.label_counts(3)) == [66, 67, 67]
    assert (
        sum(
            truth[row.tobytes()] != label
            for row, label in zip(noisy.features, noisy.labels, strict=True)
        )
        == 100
    )
    assert narrow.label_counts(3).count(0) == 1


def separable_federation(folder, sizes, values=None):
    """Two classes that a model soon tells apart with no loss at all."""
    random, paths = np.random.default_rng(1), {}
    for name, size in ({"seed": 200} | sizes).items():
        labels = random.integers(1 if name == "one-class" else 2, size=size)
        rows = random.normal(size=(size, 8)) + 8 * labels[:, None]
        rows = random.integers(values, size=(size, 8)) + labels[:, None] if values else rows
        paths[name] = folder / f"{name}.csv"
        table = np.column_stack([rows, labels])
        np.savetxt(paths[name], table, "%.6g", ",", header="a,b,c,d,e,f,g,h,y", comments="")
    return {
        "task": {"seed_data": paths.pop("seed"), "label": "y"},
        "gan": {"steps": 20},
        "sites": [{"name": name, "data": path} for name, path in paths.items()],
    }


def test_honest_sites_keep_their_shares_when_the_loss_reaches_zero(tmp_path):
    sizes = {"a": 5000, "b": 5000, "c": 2500, "one-class": 300}
    report = play(separable_federation(tmp_path, sizes), tmp_path / "run")
    assert {(site.status, *site.flags) for site in report.sites} == {("active",)}
    assert [site.contribution for site in report.sites] == pytest.approx(
        [sizes[site.name] / sum(sizes.values()) for site in report.sites], rel=0.02
    )


def test_rows_that_are_equal_by_chance_are_paid(tmp_path):
    """Eight columns of two values allow few rows, so most of the larger site's have an equal."""
    document = separable_federation(tmp_path, {"a": 3000, "b": 300}, 2)
    document |= {"training": {"rounds": 1}, "scoring": {"samples_per_class": 0}}
    sites = play(document, tmp_path / "run").sites
    assert [site.samples_effective for site in sites] == pytest.approx([3000, 300], rel=0.2)


def test_seeds_that_all_come_from_one_member_are_refused(tmp_path):
    document = separable_federation(tmp_path, {"a": 50, "b": 50})
    document["task"]["seed_data"] = [{"path": document["task"]["seed_data"], "site": "a"}]
    with pytest.raises(FedmeritError, match="comes from a, which may not be examined"):
        play(document, tmp_path / "run")


def test_sites_that_lack_a_class_between_or_beside_theirs_do_no_harm(tmp_path):
    """The tiers are ordered, so a site takes the one that it lacks for a neighbour."""
    write_customers(tmp_path / "all.csv", 20_000, 5)
    groups = [
        {"name": "pair", "sites": 9, "samples": 600, "classes": 2},
        {"name": "whole", "sites": 2, "samples": 600},
        {"name": "flipper", "samples": 600, "behaviour": "label-flip"},
    ]
    document = {
        "task": {"label": "tier"},
        "training": {"rounds": 4, "random_seed": 7},
        "scoring": {"rounds": [4], "samples_per_class": 0},
        "split": {"data": tmp_path / "all.csv", "seed_samples": 300},
        "groups": groups,
    }
    report = api.simulate(document, tmp_path / "run")
    assert {site for entry in report.rounds for site in entry.refused} == {"flipper"}
