"""A site whose data is in a real PostgreSQL server."""

import numpy as np
import pytest

from fedcore.data import load_samples
from fedcore.data.summary import summarise
from fedcore.errors import InvalidInput
from fedcore.settings.source import Source
from tests.integration import postgres

COLUMNS = (
    "customer_id text, age smallint, region varchar(20), plan char(10), channel text, "
    "tenure_months int, income numeric(12, 3), monthly_spend numeric, balance float8, "
    "products bigint, late_payments int, tier text"
)
SHUFFLED = "SELECT * FROM customers WHERE customer_id LIKE 'C%' ORDER BY random()"


@pytest.fixture(scope="module")
def url():
    with postgres.server() as url:
        yield url


def test_a_site_trains_from_a_query(new_centre, url, monkeypatch, capfd):
    alone = {"training.min_sites": 1, "training.rounds": 1, "scoring.rule": "none"}
    centre = new_centre(alone).start()
    postgres.load(url, "customers", COLUMNS, centre.root / "north.csv")
    monkeypatch.setenv("CRM_URL", url)
    centre.invite("north")
    said = centre.command("join", "north.invite", "--data=env:CRM_URL", "--query", SHUFFLED)
    assert "The run is over. Contribution 100.0%" in said
    assert [site.samples_claimed for site in centre.report().sites] == [200]

    in_file = load_samples(centre.root / "north.csv", centre.folder.schema())
    queried = load_samples(Source(path="env:CRM_URL", query=SHUFFLED), centre.folder.schema())
    np.testing.assert_array_equal(queried.features, in_file.features)
    np.testing.assert_array_equal(queried.labels, in_file.labels)
    kept = [file.read_bytes() for file in centre.root.rglob("*") if file.is_file()]
    assert not any(b"s3cret" in text for text in [*kept, (said + str(capfd.readouterr())).encode()])


@pytest.mark.parametrize(
    ("password", "query", "message"),
    [
        ("wr0ng", "SELECT 1", "cannot be opened: .*password authentication failed"),
        ("s3cret", "SELECT * FROM nowhere", 'query failed: relation "nowhere" does not exist'),
        ("s3cret", "SELECT relname FROM pg_class FOR UPDATE", "read-only transaction"),
    ],
)
def test_a_failure_names_its_cause_and_no_credentials(url, monkeypatch, password, query, message):
    monkeypatch.setenv("CRM_URL", url.replace("s3cret", password))
    with pytest.raises(InvalidInput, match=message) as error:
        summarise(Source(path="env:CRM_URL", query=query))
    assert password not in str(error.value) and postgres.USER not in str(error.value)
