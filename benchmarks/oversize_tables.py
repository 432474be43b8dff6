"""The time and memory that `fedmerit check` takes on small files that stand for huge tables.

python -m benchmarks.oversize_tables
"""

import bz2
import gzip
import os
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
LINES = b"1,2,yes\n" * 2**17  # one MiB


def _zip(path: Path, parts: dict[str, str]) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)


def _workbook(path: Path, cells: dict[str, str], text: str = "a") -> None:
    """`cells` maps a place such as B3 to the rest of its XML. Shared text 0 is `text`."""
    header = {"A1": 't="str"><v>x</v>', "B1": 't="str"><v>y</v>'}
    rows = "".join(f'<row><c r="{at}" {xml}</c></row>' for at, xml in (header | cells).items())
    link = '<Relationships><Relationship Id="r" Type="{}" Target="{}"/></Relationships>'.format
    parts = {
        "_rels/.rels": link(f"{OFFICE}/officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{OFFICE}"><sheets>'
        '<sheet name="Data" sheetId="1" r:id="r"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": link(f"{OFFICE}/worksheet", "worksheets/sheet1.xml"),
        "xl/styles.xml": '<styleSheet><cellXfs><xf/><xf numFmtId="14"/></cellXfs></styleSheet>',
        "xl/sharedStrings.xml": f"<sst><si><t>{text}</t></si></sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
    }
    _zip(path, parts)


def _repeated_rows(path: Path) -> None:
    spaces = "urn:oasis:names:tc:opendocument:xmlns"
    value = 'office:value-type="float" office:value="1"'
    cell = f'<table:table-cell table:number-columns-repeated="{{}}" {value}/>'
    content = (
        f'<office:spreadsheet xmlns:office="{spaces}:office:1.0" xmlns:table="{spaces}:table:1.0">'
        f'<table:table table:name="Data"><table:table-row>{cell.format(2)}</table:table-row>'
        f'<table:table-row table:number-rows-repeated="1000000">{cell.format(1000)}'
        "</table:table-row></table:table></office:spreadsheet>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    _zip(path, {"mimetype": kind, "META-INF/manifest.xml": "<m/>", "content.xml": content})


def _long_text_parquet(path: Path) -> None:
    text = pa.DictionaryArray.from_arrays(np.zeros(5000, np.int32), ["a" * 10**6])
    pa.parquet.write_table(pa.table({"x": text}), path, store_schema=False, write_statistics=False)


def _constant_parquet(path: Path) -> None:
    columns = dict.fromkeys(map(str, range(50)), pa.array(np.zeros(10**6)))
    pa.parquet.write_table(pa.table(columns), path)


def _zip_bomb(path: Path) -> None:
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.csv", "w") as file,
    ):
        file.writelines([LINES] * 256)


def _tar_bomb(path: Path) -> None:
    member = tarfile.TarInfo("a.csv")
    member.size = 2**33
    path.write_bytes(gzip.compress(member.tobuf()) + gzip.compress(LINES * 4) * 2048)


def _bomb(compress: Callable[[bytes], bytes]) -> Callable[[Path], object]:
    """8 GiB, since each of these formats lets its streams follow one another."""
    return lambda path: path.write_bytes(compress(LINES * 4) * 2048)


OVERSIZE: dict[str, Callable[[Path], object]] = {
    "long text.xlsx": lambda path: _workbook(
        path, {f"A{row + 2}": 't="s"><v>0</v>' for row in range(5000)}, "a" * 10**6
    ),
    "stray cell.xlsx": lambda path: _workbook(path, {"J1048576": "><v>1</v>"}),
    "last cell.xlsx": lambda path: _workbook(path, {"XFD1048576": "><v>1</v>"}),
    "far date.xlsx": lambda path: _workbook(path, {"A2": "><v>1</v>", "A3": 's="1"><v>-1e17</v>'}),
    "padded.xlsx": lambda path: _workbook(path, {}, " " * 2**27),
    "repeated rows.ods": _repeated_rows,
    "long text.parquet": _long_text_parquet,
    "constant.parquet": _constant_parquet,
    "empty lines.csv": lambda path: path.write_text(
        ",".join(f"c{at}" for at in range(2000)) + "\n" * 10**6 + ",".join("1" * 2000)
    ),
    "bomb.csv.gz": _bomb(gzip.compress),
    "bomb.csv.bz2": _bomb(bz2.compress),
    "bomb.csv.zst": _bomb(lambda content: bytes(pa.compress(content, "zstd"))),
    "bomb.tar.gz": _tar_bomb,
    "bomb.zip": _zip_bomb,
    # Just small enough to be read.
    "largest.csv.gz": lambda path: path.write_bytes(gzip.compress(b"a,b,c\n" + LINES * 23)),
    "largest.xlsx": lambda path: _workbook(path, {"A2": "><v>1</v>", "C1000000": "><v>1</v>"}),
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in OVERSIZE:
            path = Path(folder, name)
            # Written by another process, since a child's peak memory starts at its parent's.
            subprocess.run([sys.executable, "-m", __spec__.name, path], check=True)
            command = [sys.executable, "-m", "fedmerit", "check", str(path)]
            child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            assert child.stderr
            said = child.stderr.read().decode().rpartition(f"{name}: ")[2].strip() or "read"
            used = os.wait4(child.pid, 0)[2]
            print(
                f"{name:18} {path.stat().st_size / 1e3:7,.0f} KB "
                f"{used.ru_utime + used.ru_stime:4.1f} s {used.ru_maxrss / 1e3:4.0f} MB",
                said[:70],
            )


if __name__ == "__main__":
    if sys.argv[1:]:
        OVERSIZE[Path(sys.argv[1]).name](Path(sys.argv[1]))
    else:
        main()
