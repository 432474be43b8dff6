"""Weka's ARFF, in which OpenML publishes its tables."""

import re

from fedcore.data.messages import problem
from fedcore.data.tables.formats.assembly import assemble
from fedcore.data.tables.formats.delimited import split_rows
from fedcore.data.tables.formats.header import stated_names
from fedcore.data.tables.table import Table
from fedcore.settings.source import Source

_START = re.compile(r"(?:\s|%[^\n]*\n)*+@relation\s", re.I)
_ATTRIBUTE = re.compile(r"""^[ \t]*@attribute\s+(?:'(.*?)'|"(.*?)"|([^\s{]+))""", re.I | re.M)
_DATA = re.compile(r"^[ \t]*@data\b.*\n", re.I | re.M)


def is_arff(text: str) -> bool:
    return bool(_START.match(text))


def read_arff(source: Source, text: str) -> Table:
    data = _DATA.search(text)
    titles = ["".join(forms) for forms in _ATTRIBUTE.findall(text, 0, data.start() if data else 0)]
    if not data or not titles:
        raise problem(source.path, "this ARFF file lacks its @attribute lines or its @data line.")
    rows = re.sub(r"(?m)^[ \t]*%.*", "", text[data.end() :])
    if rows.lstrip().startswith("{"):
        raise problem(source.path, "this is sparse ARFF, which is not read. Save it as CSV.")
    # A quote opens a cell only if no space comes before it.
    rows = re.sub(r""",[ \t]+(?=['"])""", ",", rows)
    quote = re.search(r"""(?m)(?:^|,)(['"])""", rows)
    start = text.count("\n", 0, data.end())
    columns, numbers = split_rows(
        source, "\n" * start + rows, ",", len(titles), start, quote[1] if quote else '"'
    )
    titles = stated_names(source, len(titles)) if source.column_names else titles
    return assemble(source.model_copy(update={"decimal": "."}), titles, columns, numbers, ",")
