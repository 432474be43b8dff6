import numpy as np
import pytest

from fedcore.holdout.split import split_off
from fedcore.messages.tasks import Federation
from fedcore.samples import Samples, concatenate


def rows(count, seed=0):
    random = np.random.default_rng(seed)
    return Samples(random.random((count, 3), np.float32), random.integers(2, size=count))


def as_set(samples):
    return {row.tobytes() for row in np.asarray(samples.features)}


@pytest.mark.parametrize(("samples", "held"), [(174, 0), (200, 20), (3500, 350), (10**6, 2000)])
def test_a_tenth_is_held_out_except_at_tiny_and_large_sites(samples, held):
    federation = Federation.model_construct(holdout=0.1, max_holdout=2000)
    assert federation.holdout_size(samples) == held


def test_the_split_loses_no_row_and_outlasts_a_shuffle():
    samples = rows(500)
    training, holdout = split_off(samples, 50)
    assert (len(training), len(holdout)) == (450, 50)
    assert as_set(training) | as_set(holdout) == as_set(samples)
    labels = {
        row.tobytes(): label for row, label in zip(samples.features, samples.labels, strict=False)
    }
    assert [labels[holdout.features[at].tobytes()] for at in range(50)] == list(holdout.labels)
    shuffled = samples.take(np.random.default_rng(1).permutation(500))
    assert as_set(split_off(shuffled, 50).holdout) == as_set(holdout)


def test_repeats_stay_on_one_side_whatever_their_labels():
    samples = rows(400)
    relabelled = Samples(samples.features, 1 - samples.labels)
    commonest = split_off(samples, 20).holdout.take(np.zeros(200, int))
    training, holdout = split_off(concatenate([samples, relabelled, commonest]), 100)
    assert len(holdout) == 100
    assert not as_set(training) & as_set(holdout)


def test_many_copies_of_a_few_rows_make_no_holdout():
    training, holdout = split_off(rows(100).take(np.arange(1000) % 100), 100)
    assert (len(training), len(holdout)) == (1000, 0)


def test_a_class_is_never_held_out_whole():
    samples = rows(500)
    rare = split_off(samples, 50).holdout.features[0]
    labels = np.where((samples.features == rare).all(axis=1), 2, samples.labels)
    training, holdout = split_off(Samples(samples.features, labels), 50)
    assert (training.label_counts(3)[2], len(holdout)) == (1, 49)
