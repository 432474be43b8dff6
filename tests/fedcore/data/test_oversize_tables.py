"""Small files that would take gigabytes, or crash the library, are refused with the cause."""

import pytest

from benchmarks.oversize_tables import OVERSIZE
from fedcore.data.summary import summarise
from fedcore.errors import InvalidInput

CAUSES = {
    "long text.xlsx": "long texts in many cells",
    "stray cell.xlsx": "row 1,048,576 and column 10,",
    "last cell.xlsx": "row 1,048,576 and column 16,384,",
    "far date.xlsx": "row 3 of sheet 'Data' has a cell that is formatted as a date",
    "repeated rows.ods": "row 1,000,001 and column 1,000,",
    "long text.parquet": "repeats a few values",
    "empty lines.csv": "Remove its empty lines",
    "bomb.csv.gz": "unpack it first",
    "bomb.csv.zst": "unpack it first",
}


@pytest.mark.parametrize("name", CAUSES)
def test_refused_before_it_is_loaded(tmp_path, name):
    OVERSIZE[name](tmp_path / name)
    with pytest.raises(InvalidInput, match=CAUSES[name]):
        summarise(tmp_path / name)
