import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coordinator.rounds.quorum import (
    LATE,
    OFFLINE,
    Verdict,
    awaited,
    decide_closing,
    latest_closing,
)
from coordinator.store.records import Member
from fedcore.settings import Settings, TrainingSettings
from tests.coordinator.rounds_on_paper import claim


def members(*names, **changes):
    return {name: Member(name=name, **changes.get(name, {})) for name in names}


def verdict(heard, models, now, **more):
    training = TrainingSettings(deadline_seconds=100, offline_seconds=10, **more)
    return decide_closing(heard, models=models, opened=0, now=now, training=training)


@pytest.mark.parametrize(
    ("heard", "models", "now", "expected"),
    [
        ({"a": 45}, 3, 50, Verdict({}, until=55)),
        ({"a": 40}, 3, 50, Verdict({"a": OFFLINE})),
        ({"a": 40, "b": 49}, 3, 50, Verdict({}, until=59)),
        ({"a": 95}, 3, 99, Verdict({}, until=100)),
        ({"a": 40, "b": 99}, 3, 100, Verdict({"a": OFFLINE, "b": LATE})),
        ({"a": 0}, 1, 500, Verdict({}, lacking=1)),
        (dict.fromkeys("abcdefg", 0), 3, 500, Verdict({}, lacking=2)),
        ({"a": math.inf}, 3, 500, Verdict({})),
    ],
)
def test_when_a_task_goes_on_without_a_site(heard, models, now, expected):
    assert verdict(heard, models, now) == expected


@pytest.mark.parametrize(
    ("heard", "silent", "models", "now", "expected"),
    [
        ({"a": 49}, "", 3, 50, 100),
        ({"a": 43}, "a", 3, 50, 53),
        ({"a": 43, "b": 41}, "ab", 3, 50, 53),
        ({"a": 43, "b": 49}, "a", 3, 50, 100),
        ({"a": 92}, "a", 3, 99, 100),
        ({"a": 43}, "a", 1, 50, None),
        ({"a": 120}, "", 1, 120, None),
    ],
)
def test_the_deadline_that_is_shown_is_the_one_that_is_kept(heard, silent, models, now, expected):
    training = TrainingSettings(deadline_seconds=100, offline_seconds=10)
    shown = latest_closing(heard, silent, models=models, opened=0, now=now, training=training)
    assert shown == expected

    def is_closed(at):
        later = {site: last if site in silent else at for site, last in heard.items()}
        return bool(verdict(later, models, at).given_up)

    assert is_closed(shown) and not is_closed(shown - 0.1) if shown else not is_closed(10_000)


def test_an_audit_outside_the_schedule_does_not_hold_the_round_up():
    training = TrainingSettings(offline_seconds=10)
    found = decide_closing(
        {"a": 0}, models=0, opened=0, now=10, training=training, is_optional=True
    )
    assert found.given_up == {"a": OFFLINE}


@given(
    st.dictionaries(st.sampled_from("abcdef"), st.integers(0, 120), min_size=1),
    st.integers(0, 6),
    st.integers(0, 150),
    st.integers(1, 8),
)
def test_a_task_closes_only_with_enough_models_and_never_waits_in_silence(
    heard, models, now, least
):
    found = verdict(heard, models, now, min_sites=least)
    if found.given_up:
        assert models >= least and found.given_up.keys() == heard.keys()
        assert now >= 100 or all(last + 10 <= now for last in heard.values())
    else:
        assert now < found.until <= 100 or 0 < found.lacking <= len(heard)


def test_a_resumed_run_waits_for_its_sites_for_a_while():
    known = members("a", "b", "new", a={"claim": claim(9)}, b={"claim": claim(9)}).values()
    settings = Settings(task={"seed_data": "seed.csv"})
    assert awaited(known, {"a"}, settings, begun=True, is_patient=True) == ["b"]
    assert awaited(known, {"a"}, settings, begun=True, is_patient=False) == []
    assert awaited(known, {"a"}, settings, begun=False, is_patient=False) == ["b", "new"]
