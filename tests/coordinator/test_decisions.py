import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinator.rounds.recipes import round_recipe
from coordinator.store.records import Member, Round, sample_counts
from fedcore.messages.scoring import AcceptedUpload, Weighing
from fedcore.messages.valuation import SiteWorth
from fedcore.payment.shares import contributions
from fedcore.rules import earnings_of
from fedcore.settings import Settings
from tests.coordinator.rounds_on_paper import claim, ledger_of, played, scores, settings_with

SIZES = {"a": 100, "b": 300}


def members(*names, **changes):
    return {name: changes.get(name, {}) for name in names}


def shares_of(rounds, known, rule):
    return contributions(earnings_of(ledger_of(rounds, {"rule": rule}, version=1, **known)))


def weights(sites, merits=None, **scoring):
    """Each site is its credited samples, or a dict of the fields of its upload and its worth."""
    uploads = []
    for site, fields in sites.items():
        fields = dict(fields) if isinstance(fields, dict) else {"credited_samples": fields}
        own = {
            name: fields.pop(name)
            for name in ("effective_samples", "sharing_group", "shared_with_each")
            if name in fields
        }
        worth = SiteWorth(site=site, **own) if own else None
        uploads.append(AcceptedUpload(site=site, worth=worth, **fields))
    settings = settings_with(**scoring)
    return settings.rule.weights(Weighing(uploads=uploads, merits=merits or {}), settings.scoring)


def valued(credited, effective, **more):
    return {"credited_samples": credited, "effective_samples": effective, **more}


def test_an_agreed_count_is_the_most_that_is_credited():
    sites = [(10_000, 100), (50, 100), (5000, None)]
    joined = [
        Member(name=str(at), claim=claim(size), agreed_samples=agreed)
        for at, (size, agreed) in enumerate(sites)
    ]
    assert [count.credited for count in sample_counts(joined).values()] == [100, 50, 5000]


def test_a_claim_that_was_never_agreed_does_not_lift_the_bound_on_an_update():
    joined = [Member(name="liar", claim=claim(10**9)), Member(name="b", claim=claim(300))]
    worths = {site: SiteWorth(site=site, effective_samples=300) for site in ("liar", "b")}
    record = Round(number=1, start_model="", counts=sample_counts(joined), worths=worths)
    assert record.trained_samples == {"liar": 300, "b": 300}


class TestWeights:
    def test_they_follow_effective_samples_within_the_agreed_count(self):
        found = weights({"padded": valued(2000, 100), "large": valued(300, 900)})
        assert found == {"padded": 0.25, "large": 0.75}

    def test_a_site_with_no_summary_is_worth_no_more_than_a_usual_one(self):
        assert weights({"a": valued(100, 100), "bare": 10**9}) == {"a": 0.5, "bare": 0.5}

    def test_a_site_that_never_passed_its_audit_has_none(self):
        assert weights(SIZES, {"a": 1, "b": 0}) == {"a": 1, "b": 0}

    def test_a_copy_of_the_data_and_the_model_is_halved_once(self):
        twin = valued(100, 100, sharing_group="a", shared_with_each=1, copy_group="a")
        found = weights({"a": twin, "b": twin, "c": valued(100, 100)})
        assert found == {"a": 0.25, "b": 0.25, "c": 0.5}

    def test_plain_averaging_follows_the_samples(self):
        assert weights(SIZES, rule="none") == {"a": 0.25, "b": 0.75}

    def test_the_basic_rule_starts_equal_then_follows_the_scores(self):
        assert weights(SIZES, rule="basic") == {"a": 0.5, "b": 0.5}
        found = weights(SIZES, {"a": 0.6, "b": 0.2}, rule="basic")
        assert found == pytest.approx({"a": 0.75, "b": 0.25})

    def test_the_plain_mean_ignores_scores(self):
        assert weights(SIZES, {"a": 0.6, "b": 0.2}, aggregation="mean") == {"a": 0.5, "b": 0.5}


class TestVersion1OfPay:
    """Signed statements rest on these results."""

    def test_a_count_agreed_later_settles_the_rounds_that_had_none(self):
        record = played(1, {"a": 100, "b": 9000}, b={"credited": 250, "was_agreed": False})
        for agreed, share in [(None, 250 / 350), (100, 0.5), (900, 0.9)]:
            known = members("a", "b", b={"agreed_samples": agreed})
            assert shares_of([record], known, "audited")["b"] == pytest.approx(share)

    def test_each_audit_applies_backwards_and_the_last_also_forwards(self):
        sizes = {"a": 100, "b": 100}
        rounds = [
            played(1, sizes),
            played(2, sizes, {"b": "invalid"}, scored=scores({"a": 0.5, "b": 1.0})),
            played(3, sizes, scored=scores({"a": 1.0, "b": 0.5})),
            played(4, sizes),
        ]
        # a: 50 + 50 + 100 + 100; b: 100 + 0 + 50 + 50
        assert shares_of(rounds, members("a", "b"), "audited") == pytest.approx(
            {"a": 0.6, "b": 0.4}
        )

    def test_a_cheat_forfeits_everything_and_its_source_gets_the_whole_share_back(self):
        rounds = [played(1, dict.fromkeys("abc", 100), groups={"a": "a", "b": "a"})]
        assert shares_of(rounds, members(*"abc"), "audited") == {"a": 0.25, "b": 0.25, "c": 0.5}
        caught = members(*"abc", b={"status": "excluded", "forfeited": True})
        assert shares_of(rounds, caught, "audited") == {"a": 0.5, "c": 0.5}

    def test_copying_only_the_audit_splits_the_share_too(self):
        scored = scores(dict.fromkeys("abc", 0.8), groups={"a": "a", "b": "a"})
        shares = shares_of(
            [played(1, dict.fromkeys("abc", 100), scored=scored)], members(*"abc"), "audited"
        )
        assert shares == pytest.approx({"a": 0.25, "b": 0.25, "c": 0.5})

    def test_a_site_without_an_audit_earns_nothing_in_the_rounds_it_covers(self):
        rounds = [played(1, SIZES), played(2, {"a": 100}, scored=scores({"a": 0.5}))]
        assert shares_of(rounds, members("a", "b"), "audited") == {"a": 1, "b": 0}

    @pytest.mark.parametrize("rule", ["audited", "basic", "none"])
    def test_a_site_that_left_keeps_its_share_and_one_that_never_came_has_none(self, rule):
        known = members("a", "b", "absent", b={"left": True})
        assert shares_of([played(1, {"a": 9, "b": 9})], known, rule) == {"a": 0.5, "b": 0.5}

    def test_the_basic_rule_pays_by_the_latest_scores(self):
        rounds = [
            played(n, SIZES, scored=scores(merits))
            for n, merits in enumerate([{"a": 1, "b": 1}, {"a": 0.6, "b": 0.2}], 1)
        ]
        assert shares_of(rounds, members("a", "b"), "basic") == pytest.approx(
            {"a": 0.75, "b": 0.25}
        )

    @given(st.lists(st.tuples(st.integers(1, 10**6), st.floats(-1, 1)), min_size=1, max_size=8))
    def test_they_are_never_negative_and_sum_to_one(self, sites):
        sizes, merits = ({str(i): site[k] for i, site in enumerate(sites)} for k in (0, 1))
        shares = shares_of([played(1, sizes, scored=scores(merits))], members(*sizes), "audited")
        assert min(shares.values()) >= 0 and sum(shares.values()) == pytest.approx(1)


class TestSchedule:
    def settings(self, training, scoring=None):
        return Settings(task={"seed_data": "seed.csv"}, training=training, scoring=scoring or {})

    @pytest.mark.parametrize(
        ("rounds", "scoring", "expected"),
        [
            (1, {}, [1]),
            (10, {}, [3, 10]),
            (200, {}, [10, 200]),
            (150, {"every": 40}, [40, 80, 120]),
            (150, {"rounds": [60, 140]}, [60, 140]),
            (10, {"rule": "none"}, []),
        ],
    )
    def test_scoring_rounds(self, rounds, scoring, expected):
        settings = self.settings({"rounds": rounds}, scoring)
        assert [n for n in range(1, rounds + 1) if settings.is_scoring_round(n)] == expected

    def test_the_cosine_rate_is_half_at_halfway_and_the_bound_follows_it(self):
        settings = self.settings({"rounds": 10, "schedule": "cosine"})
        recipe = round_recipe(settings, rate=0.01, number=6, samples=16 * 32, parameters=10_000)
        assert recipe.learning_rate == pytest.approx(0.005)
        assert recipe.max_update_norm == pytest.approx(2 * 0.005 * 100 * 4)
