"""Rows that could be taken for a header, and headers that could be taken for a row."""

import pytest

from fedcore.data.summary import summarise
from fedcore.errors import InvalidInput
from fedcore.settings.source import Source

HEADER = ["age", "fee", "left", "plan"]
ROWS = [[20 + n * 7 % 19, n % 5, ["yes", "no"][n % 2], "ab"[n % 3 // 2]] for n in range(24)]


@pytest.mark.parametrize("cell", ["None", ".", "¥12", "\u221212", "1\xa0200"])
def test_a_first_row_with_unusual_numbers_is_data(save, cell):
    rows = [[cell, cell, "yes", "a"], *ROWS]
    assert summarise(save([HEADER, *rows]), label="left").samples == 25
    assert summarise(Source(path=save(rows), column_names=HEADER), label="left").samples == 25


def test_a_header_that_could_be_data_is_pointed_out(save):
    rows = [["violet", "maybe"], *(row[2:] for row in ROWS)]
    assert "row 1 is read as the header: 'violet', 'maybe'" in summarise(save(rows)).notes[0]
    assert summarise(save(rows), label="maybe").notes == []
    assert "as the header" not in " ".join(summarise(save([HEADER, *ROWS])).notes)


def test_remarks_beside_a_few_rows_never_shift_the_names(save):
    rows = [[*row, "checked" if at == 3 else ""] for at, row in enumerate(ROWS)]
    assert summarise(save([HEADER, *rows]), label="left").classes == {"no": 12, "yes": 12}
    # Here the first column could also be R's row names, above a last column with gaps.
    distinct = [[1000 + at**2, *row[1:]] for at, row in enumerate(rows)]
    with pytest.raises(InvalidInput, match="the header has 4 names, but the rows have 5 cells"):
        summarise(save([HEADER, *distinct]), label="left")
