import pytest
from hypothesis import settings

from fedmerit.demo.customers import write_customers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def customer_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("customers") / "customers.csv"
    write_customers(path, 12_000)
    return path
