import numpy as np

from contribution_service.screening import update_statistics as updates


def test_copies_are_found_across_the_parts_in_which_sites_are_compared(monkeypatch):
    monkeypatch.setattr(updates, "COMPARED_AT_ONCE", 3)
    random = np.random.default_rng(0)
    sent = {f"site-{n}": [np.outer(*random.normal(size=(2, 32)))] for n in range(8)}
    sent["site-7"] = [0.5 * sent["site-1"][0]]
    assert updates.copy_groups(sent) == {"site-1": "site-1", "site-7": "site-1"}
