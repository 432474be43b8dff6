import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16

from coordinator.rounds.aggregation import weighted_mean
from fedcore.models.store import ModelStore


@pytest.fixture(scope="module")
def mean(tmp_path_factory):
    store = ModelStore(tmp_path_factory.mktemp("models"))

    def of(start, *uploads):
        def path(array):
            return store.path(store.add({"t": array}))

        result = weighted_mean(path(start), [(path(array), weight) for array, weight in uploads])[
            "t"
        ]
        assert (result.dtype, result.shape) == (start.dtype, start.shape)
        return result

    return of


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, bfloat16])
def test_floats(mean, dtype):
    one, other = np.array([4, 0, -8], dtype), np.array([0, 4, 8], dtype)
    assert mean(np.zeros(3, dtype), (one, 0.25), (other, 0.75)).tolist() == [1, 3, 4]


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_many_small_weights_do_not_vanish_in_half_precision(mean, dtype):
    one = np.ones(1, dtype)
    assert mean(one, *[(one, 1 / 600)] * 600).tolist() == [1]


def test_a_0d_counter_is_rounded(mean):
    assert mean(np.array(10), (np.array(11), 0.3), (np.array(20), 0.7)) == 17


def test_a_0d_float_stays_0d(mean):
    assert mean(np.array(0.0), (np.array(2.0), 0.5), (np.array(4.0), 0.5)) == 3


def test_a_large_integer_that_nobody_changed_stays_exact(mean):
    large = np.array([2**62 + 1])
    assert mean(large, (large, 1 / 3), (large, 2 / 3)).tolist() == [2**62 + 1]


def test_unsigned_integers_can_fall(mean):
    assert mean(np.array([200], np.uint8), (np.array([100], np.uint8), 1.0)).tolist() == [100]


def test_booleans_are_voted_on(mean):
    start, one = np.array([True, False, True, False]), np.array([False, True, True, False])
    assert mean(start, (one, 0.6), (~one, 0.4)).tolist() == one.tolist()
    assert mean(start, (one, 0.5), (~one, 0.5)).tolist() == start.tolist()


def test_a_total_weight_of_zero_keeps_the_model(mean):
    start = np.array([1.0, 2.0])
    assert mean(start).tolist() == mean(start, (np.zeros(2), 0.0)).tolist() == [1, 2]


def test_an_upload_of_weight_zero_is_never_read(mean):
    assert mean(np.zeros(1), (np.array([np.inf]), 0.0), (np.ones(1), 1.0)).tolist() == [1]


@given(st.lists(st.tuples(st.floats(-1e3, 1e3), st.floats(0.01, 1)), min_size=1, max_size=6))
def test_it_is_numpys_weighted_average(mean, pairs):
    values, weights = np.array(pairs).T
    uploads = [(np.array([value]), weight / weights.sum()) for value, weight in pairs]
    assert mean(np.zeros(1), *uploads)[0] == pytest.approx(
        np.average(values, weights=weights), abs=1e-9
    )
