"""One step of Adam is told from several, however odd the honest site's data."""

import numpy as np
import pytest

from contribution_service.screening.first_step import FirstStep
from contribution_service.screening.update_statistics import Probe
from fedcore.messages.tasks import Recipe
from fedcore.models.networks import table_classifier
from fedcore.models.state_dict import get_state
from fedcore.samples import Samples
from fedcore.settings import TrainingSettings
from fedcore.training.device import seeded
from fedcore.training.loop import train


def samples(count, columns=20, gap=0.5, classes=2, times=1):
    random = np.random.default_rng(count)
    labels = random.integers(classes, size=count)
    features = (random.normal(size=(count, columns)) + gap * labels[:, None]).astype(np.float32)
    return Samples(np.tile(features, (times, 1)), np.tile(labels, times))


def share(data, rate, momentum=0.9, decay=0.0, warm=None):
    with seeded(0):
        model = table_classifier(data.features.shape[1], 2)
    if warm:
        train(
            model,
            warm,
            2,
            Recipe(optimiser="adam", learning_rate=0.003, batch_size=32, epochs=9),
            0,
        )
    start = {name: array.copy() for name, array in get_state(model).items()}
    shared = {"optimiser": "adam", "momentum": momentum, "weight_decay": decay, "batch_size": 32}
    train(model, data, 2, Recipe(learning_rate=rate, epochs=1, **shared), 1)
    probe, step = Probe(start, list(start), 0), FirstStep.of(TrainingSettings(**shared), rate)
    return step.share_of(probe.update(get_state(model)), probe.start)


@pytest.mark.parametrize(("rate", "decay"), [(0.003, 0), (0.0001, 0), (0.003, 0.1)])
def test_one_batch_moves_the_weights_by_the_rate(rate, decay):
    assert share(samples(32), rate, decay=decay) > 0.8


@pytest.mark.parametrize("rate", [1e-5, 0.003, 0.1])
@pytest.mark.parametrize("momentum", [0.5, 0.9])
def test_four_batches_never_do(rate, momentum):
    sites = [
        (samples(128), None),
        (samples(128, columns=2), None),
        (samples(128, classes=1), None),
        (samples(2, times=64), None),
        (samples(128, gap=8), samples(200, gap=8)),
    ]
    assert max(share(data, rate, momentum, warm=warm) for data, warm in sites) < 0.05


@pytest.mark.parametrize(
    ("training", "rate"), [({"optimiser": "sgd"}, 1), ({"momentum": 0}, 1), ({}, 0)]
)
def test_other_training_is_not_judged(training, rate):
    assert FirstStep.of(TrainingSettings(**training), rate) is None
