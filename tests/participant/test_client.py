from unittest.mock import Mock

import numpy as np
import pytest

from fedcore.messages.tasks import Recipe, Task, TaskId
from fedcore.models.store import ModelStore
from participant.client import Participant
from participant.limits import Limits
from participant.site_folder import SiteFolder


@pytest.mark.parametrize(("seeds", "sent"), [([1, 2, 3], 1), ([1] * 5, 3)])
def test_one_round_and_start_do_not_get_past_the_cap_on_audits(tmp_path, seeds, sent):
    connection = Mock(folder=SiteFolder(tmp_path, Mock()), call=lambda call: call())
    participant = Participant(connection, Mock(), Limits(max_audits=1))
    models = ModelStore(tmp_path / "models")
    participant._download = lambda stream_from, sha256, size: models.path(sha256)
    participant._runner = Mock(perform=lambda task, start: start)
    recipe = Recipe(optimiser="adam", learning_rate=0.01, batch_size=32, steps=10)
    for seed in seeds:
        start = models.add({"weight": np.ones(2, np.float32)})
        task = Task(id=TaskId(round=3, kind="audit"), start_model=start, seed=seed, recipe=recipe)
        participant._answer(task, cohort=2)
    assert connection.stub.UploadModel.call_count == sent
    assert connection.stub.DeclineTask.call_count == len(seeds) - sent
