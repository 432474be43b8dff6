import numpy as np

from contribution_service.screening import update_statistics as updates


def test_copies_are_found_across_the_parts_in_which_sites_are_compared(monkeypatch):
    monkeypatch.setattr(updates, "COMPARED_AT_ONCE", 3)
    random = np.random.default_rng(0)
    sent = {f"site-{n}": [np.outer(*random.normal(size=(2, 32)))] for n in range(8)}
    sent["site-7"] = [0.5 * sent["site-1"][0]]
    assert updates.copy_groups(sent) == {"site-1": "site-1", "site-7": "site-1"}


def test_a_hidden_layer_that_wandered_like_noise_is_vouched_for_by_the_last_layer():
    random = np.random.default_rng(0)
    hidden, head = random.normal(size=(64, 96)), random.normal(size=(2, 96))
    assert updates.most_structure([hidden, head]) < updates.NOISE_SIGMAS
    assert updates.most_structure([hidden, head[0] * [[1], [-1]]]) > updates.NOISE_SIGMAS


def test_dead_units_do_not_pass_for_noise_once_weight_decay_is_taken_out():
    random = np.random.default_rng(0)
    start, update = random.normal(size=(64, 96)), np.zeros((64, 96))
    update[:2] = random.normal(size=96)
    assert updates.structure_beyond([update - 0.01 * start], [start]) > updates.NOISE_SIGMAS
