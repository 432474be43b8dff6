import pytest

from fedcore.errors import InvalidInput
from fedcore.messages.schema import ImageShape, Schema
from fedcore.messages.tasks import Architecture, Federation, Recipe, Task, TaskId
from participant.limits import Limits, check_federation


def reason(limits=None, kind="train", cohort=3, audits=0, **changes):
    recipe = Recipe(**{"optimiser": "adam", "learning_rate": 0.01, "batch_size": 32} | changes)
    task = Task(id=TaskId(round=1, kind=kind), start_model="", seed=0, recipe=recipe)
    objection = (limits or Limits()).objection(task, cohort, audits)
    return objection and objection[0]


def test_the_defaults_admit_the_largest_valid_settings():
    assert reason(epochs=1000, batch_size=65536, cohort=1) is None
    assert reason(kind="audit", steps=100_000, audits=10**6) is None


def test_the_sites_own_limits():
    assert [reason(Limits(min_cohort=3), cohort=n) for n in (2, 3)] == ["cohort", None]
    assert [reason(Limits(max_audits=2), "audit", audits=n) for n in (1, 2)] == [None, "audits"]
    assert reason(Limits(max_audits=0), "train") is None
    assert [reason(Limits(max_epochs=2), epochs=n) for n in (2, 3)] == [None, "recipe"]


@pytest.mark.parametrize(
    "changes",
    [
        {"batch_size": 0},
        {"batch_size": 2**31},
        {"kind": "audit", "steps": 100_001},
        {"kind": "train", "steps": 10},
        {"learning_rate": -1},
        {"momentum": 1},
        {"max_update_norm": -1},
    ],
)
def test_an_absurd_recipe_is_declined(changes):
    assert reason(**changes) == "recipe"


def test_absurd_images_are_refused_before_any_is_read():
    schema = Schema(classes=["a", "b"], image=ImageShape(height=10**6, width=8, channels=3))
    with pytest.raises(InvalidInput, match="unusable shape"):
        check_federation(Federation(data_schema=schema, architecture=Architecture()))
