import os

# Before torch loads. Tests run side by side, and threads that spin would starve the other workers.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")

import pytest
from hypothesis import settings

from fedmerit.demo.customers import write_customers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slow files start first, so that all workers finish together."""
    items.sort(key=lambda item: not {"integration", "simulation"} & set(item.path.parts))


@pytest.fixture(scope="session")
def customer_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("customers") / "customers.csv"
    write_customers(path, 12_000)
    return path
