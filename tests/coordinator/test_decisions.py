import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinator.rounds.recipes import round_recipe
from coordinator.rounds.sample_counts import sample_counts
from coordinator.store.records import Member
from fedcore.messages.scoring import AcceptedUpload, Weighing
from fedcore.payment.shares import contributions, merits_of
from fedcore.rules import earnings_of
from fedcore.settings import Settings
from tests.coordinator.rounds_on_paper import claim, ledger_of, played, scores, settings_with

AUDITED, BASIC = {}, {"rule": "basic"}
SIZES = {"a": 100, "b": 300}


def members(*names, **changes):
    return {name: changes.get(name, {}) for name in names}


def shares_of(rounds, known, rule):
    return contributions(earnings_of(ledger_of(rounds, {"rule": rule}, version=1, **known)))


def aggregation_weights(entry, scored, scoring):
    uploads = [
        AcceptedUpload(site=site, credited_samples=one.credited, copy_group=one.copy_group)
        for site, one in entry.uploads.items()
        if one.fault == "none"
    ]
    settings, merits = settings_with(**scoring), merits_of(scored.scores if scored else {})
    return settings.rule.weights(Weighing(uploads=uploads, merits=merits), settings.scoring)


class TestClaims:
    def credited(self, *sites, scoring=AUDITED):
        joined = [
            Member(name=str(i), claim=c, agreed_samples=agreed)
            for i, (c, agreed) in enumerate(sites)
        ]
        counts = sample_counts(joined, settings_with(**scoring)).values()
        return [(count.credited, count.credited < count.counted) for count in counts]

    def test_an_agreed_count_is_the_most_that_is_credited(self):
        found = self.credited((claim(10_000), 100), (claim(50), 100), (claim(5000), 5000))
        assert found == [(100, True), (50, False), (5000, False)]

    def test_without_one_the_cap_is_two_and_a_half_medians(self):
        found = self.credited((claim(100), None), (claim(200), None), (claim(90_000), None))
        assert found == [(100, False), (200, False), (500, True)]

    def test_a_count_agreed_later_settles_the_rounds_that_had_none(self):
        record = played(1, {"a": 100, "b": 9000}, b={"credited": 250, "was_agreed": False})
        for agreed, share in [(None, 250 / 350), (100, 0.5), (900, 0.9)]:
            known = members("a", "b", b={"agreed_samples": agreed})
            assert shares_of([record], known, "audited")["b"] == pytest.approx(share)

    def test_one_liar_of_two_does_not_set_its_own_cap(self):
        assert self.credited((claim(100), None), (claim(10_000), None))[1] == (250, True)

    def test_repeats_count_once_unless_they_are_few_or_natural(self):
        assert self.credited((claim(300, 100), 300), (claim(1000, 995), 1000)) == [
            (100, False),
            (1000, False),
        ]
        assert self.credited((claim(300, 100), 300), scoring={"count_repeats": True}) == [
            (300, False)
        ]


class TestWeights:
    def test_before_an_audit_they_follow_the_samples(self):
        assert aggregation_weights(played(1, SIZES), None, AUDITED) == {"a": 0.25, "b": 0.75}

    def test_after_it_quality_times_samples(self):
        weights = aggregation_weights(played(2, SIZES), scores({"a": 0.9, "b": 0.2}), AUDITED)
        assert weights == pytest.approx({"a": 0.6, "b": 0.4})

    def test_when_nobody_beats_chance_they_follow_the_samples(self):
        weights = aggregation_weights(played(2, SIZES), scores({"a": 0.05, "b": -0.1}), AUDITED)
        assert weights == {"a": 0.25, "b": 0.75}

    def test_a_newcomer_is_taken_for_a_usual_site(self):
        weights = aggregation_weights(played(2, SIZES), scores({"a": 0.5}), AUDITED)
        assert weights == {"a": 0.25, "b": 0.75}

    def test_a_refused_upload_has_none(self):
        assert aggregation_weights(played(1, SIZES, {"b": "noise"}), None, AUDITED) == {"a": 1}
        assert aggregation_weights(played(1, {"b": 1}, {"b": "noise"}), None, AUDITED) == {}

    def test_two_copies_get_half_of_their_own_weight_each(self):
        record = played(1, SIZES | {"c": 200}, groups={"a": "a", "b": "a"})
        assert aggregation_weights(record, None, AUDITED) == {"a": 0.125, "b": 0.375, "c": 0.5}

    def test_the_basic_rule_starts_equal_then_follows_the_scores(self):
        assert aggregation_weights(played(1, SIZES), None, BASIC) == {"a": 0.5, "b": 0.5}
        weights = aggregation_weights(played(2, SIZES), scores({"a": 0.6, "b": 0.2}), BASIC)
        assert weights == pytest.approx({"a": 0.75, "b": 0.25})

    def test_the_plain_mean_ignores_scores(self):
        mean = {"rule": "basic", "aggregation": "mean"}
        assert aggregation_weights(played(2, SIZES), scores({"a": 0.6, "b": 0.2}), mean) == {
            "a": 0.5,
            "b": 0.5,
        }


class TestVersion1OfPay:
    """Signed statements rest on these results."""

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
        settings = self.settings({"rounds": 10, "schedule": "cosine", "learning_rate": 0.01})
        recipe = round_recipe(settings, images=True, number=6, samples=16 * 32, parameters=10_000)
        assert recipe.learning_rate == pytest.approx(0.005)
        assert recipe.max_update_norm == pytest.approx(2 * 0.005 * 100 * 4)
