"""A table as it was found in a file: named columns whose cells know their row."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedcore.data import names
from fedcore.data.messages import listed, problem, quoted
from fedcore.errors import InvalidInput
from fedcore.samples import Array
from fedcore.settings.source import Reading

UNNAMED = "unnamed column"
# Compared as keys. 'none' is absent because it is often a real category.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?", "-"}
)
MISSING_VALUES = MISSING | {"none", ".", "--"}  # among numbers and dates


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, pa.Array]
    rows: Array  # each row's number as a spreadsheet shows it
    delimiter: str = ""
    reading: Reading = field(default_factory=Reading)
    files: pa.Array | None = None  # each row's file, if there are several
    guessed: frozenset[str] = frozenset()  # the text encodings that may be wrong

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, kept: Array) -> "Table":
        """The rows for which `kept` is true."""
        if kept.all():
            return self
        columns = {name: cells.filter(kept) for name, cells in self.columns.items()}
        files = None if self.files is None else self.files.filter(kept)
        return replace(self, columns=columns, rows=self.rows[kept], files=files)

    def with_column(self, name: str, cells: pa.Array) -> "Table":
        return replace(self, columns={**self.columns, name: cells})

    def place(self, at: int) -> str:
        file = "" if self.files is None else f" of {self.files[at].as_py()}"
        return f"row {self.rows[at]}{file}"

    def row_names(self) -> list[str]:
        if self.files is None:
            return list(map(str, self.rows.tolist()))
        return list(map("{}:{}".format, self.files.to_pylist(), self.rows.tolist()))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {names.key(name): name for name in self.columns}

    def find(self, name: str) -> str | None:
        """This file's spelling of a column's name."""
        return self._by_key.get(names.key(name))

    def require(self, name: str, purpose: str) -> str:
        if (found := self.find(name)) is None:
            raise problem(
                self.path,
                f"there is no column {quoted(name)} {purpose}."
                f"{names.suggestion(name, self.columns)} Its columns are "
                f"{listed(self.columns, 30)}. Correct the name, or add the column.",
            )
        return found

    def text(self, name: str) -> pa.Array:
        return as_text(self.columns[name])

    def distinct(self, name: str) -> tuple[list[str], Array]:
        """A column's different values, and each row's position among them."""
        encoded = pc.dictionary_encode(self.text(name))
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def value_counts(self, name: str) -> list[tuple[str, int]]:
        """Missing cells are not counted."""
        values, codes = self.distinct(name)
        counts = zip(values, np.bincount(codes).tolist(), strict=True)
        return [(value, count) for value, count in counts if names.key(value) not in MISSING]

    def filled_values(self, name: str) -> tuple[pa.Array, Array]:
        """A column's different values after `tidy`, and how many cells hold each."""
        if name not in self._tally:
            tally = pc.value_counts(self.text(name))
            values = tidy(tally.field("values"))
            counts = np.asarray(tally.field("counts").filter(values.is_valid()))
            self._tally.clear()
            self._tally[name] = values.drop_null(), counts
        return self._tally[name]

    @cached_property
    def _tally(self) -> dict[str, tuple[pa.Array, Array]]:
        """Of the last column only. Finding a column's type asks for it several times."""
        return {}

    def cell_problem(self, name: str, wrong: Array, text: str) -> InvalidInput:
        """Point at the first cell for which `wrong` is true. `text` follows its value."""
        first, others = int(wrong.argmax()), int(wrong.sum()) - 1
        more = f" (and {others:,} more)" if others else ""
        value = self.text(name)[first].as_py()
        place = f"{self.place(first)}{more}, column {quoted(name)}"
        rest = [
            other for other in self.text(name).filter(wrong).unique()[:6].tolist() if other != value
        ]
        also = f" The others include {listed(rest)}." if rest else ""
        return problem(self.path, f"{place}: {quoted(value)} {text}{also}")


def as_text(cells: pa.Array) -> pa.Array:
    return pc.fill_null(cells.cast(pa.string()), "")


def flags(mask: pa.Array) -> Array:
    return np.asarray(mask.to_numpy(zero_copy_only=False), bool)


def matches(text: pa.Array, pattern: str) -> Array:
    return flags(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def tidy(text: pa.Array) -> pa.Array:
    """Plain digits and spaces, trimmed, in lower case, and null where the cell is missing."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), r"\p{Cf}", "")
        text = pc.replace_substring_regex(text, "[\u2010\u2013\u2014\u2212]", "-")
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    return pc.if_else(pc.is_in(text, pa.array([*MISSING_VALUES])), None, text)
