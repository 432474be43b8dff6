import numpy as np
import pytest

from fedcore.models.tensors import read_tensors
from tests.coordinator.paper_run import PaperScorer, new_run, play, work

STATISTICS = {"norm.running_var": np.float32([1, 0]), "norm.num_batches_tracked": np.array(0)}


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("rule", ["none", "basic", "audited"])
def test_a_negative_statistic_never_reaches_the_joint_model(tmp_path, monkeypatch, rule, name):
    def draw_model(self, seed, *, for_audit):
        return self._models.add({"w": np.float32([0, 0, seed % 97])} | STATISTICS), 3

    def perform(site, task, start):
        wrong = {name: np.full_like(STATISTICS[name], -100)} if site == "south" else {}
        return start | work(site, task, start) | wrong

    monkeypatch.setattr(PaperScorer, "draw_model", draw_model)
    report = play(folder := new_run(tmp_path, rule=rule), perform=perform)
    np.testing.assert_allclose(read_tensors(folder.model_file)[name], STATISTICS[name], rtol=1e-6)
    accepted = {site.name: site.rounds_accepted for site in report.sites}
    assert (accepted["north"], accepted["south"]) == (4, 0)
