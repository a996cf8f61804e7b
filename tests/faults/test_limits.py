"""Past each stated limit, with far less memory and processor time than reading the whole input would take."""

import json
import struct
import zipfile
import zlib

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from tests.faults.processes import refusal, run, succeed
from tests.helpers import make_images

pytestmark = pytest.mark.slow
CAPS = {"RLIMIT_AS": 1 << 30, "RLIMIT_CPU": 10}
HEADER = b"image,a4_gender\n"


def hollow(start, size):
    def write(path):
        with path.open("wb") as stream:
            stream.write(start)
            stream.truncate(size + 1)

    return write


def text(make):
    return lambda path: path.write_bytes(make())


def parquet(rows, columns):
    def write(path):
        part = pyarrow.table({f"c{n}": np.zeros(min(rows, 1_000_000), bool) for n in range(columns)})
        with pyarrow.parquet.ParquetWriter(path, part.schema) as writer:
            for _ in range(rows // len(part)):
                writer.write_table(part)

    return write


def repeating_parquet(*, nested):
    def write(path):
        texts = pyarrow.DictionaryArray.from_arrays(np.zeros(60_000, np.int32), ["a" * 100_000])
        notes = pyarrow.ListArray.from_arrays([0, 60_000], texts) if nested else texts
        pyarrow.parquet.write_table(pyarrow.table({"image": notes}), path, compression="zstd", store_schema=False)

    return write


def swollen_xlsx(path):
    openpyxl.Workbook().save(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as book, book.open("filler", "w") as part:
        for _ in range(1025):
            part.write(bytes(1 << 20))


def endless_xlsx(path):
    book = openpyxl.Workbook()
    book.active.append(["image", "a4_gender"])
    book.active.append(["a", 1])
    book.save(plain := path.with_name("plain.xlsx"))
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'<row r="2"', b'<row r="2000000000"'))


TABLES = {
    "size.csv": (hollow(HEADER, 4 << 30), "over 4 GiB"),
    "size.json": (hollow(b"[", 1 << 30), "over 1 GiB"),
    "size.xlsx": (swollen_xlsx, "over 1 GiB"),
    "rows.csv": (text(lambda: HEADER + b"a,1\n" * 50_000_001), "50,000,000 rows"),
    "blank.csv": (text(lambda: HEADER + b"\n" * 51_000_000), "50,000,000 rows"),
    "repeating.parquet": (repeating_parquet(nested=False), "over 4 GiB"),
    "nested.parquet": (repeating_parquet(nested=True), "over 4 GiB"),
    "rows.jsonl": (text(lambda: b"{}\n" * 50_000_001), "50,000,000 rows"),
    "rows.parquet": (parquet(51_000_000, 1), "50,000,000 rows"),
    "rows.xlsx": (endless_xlsx, "1,048,576 rows"),
    "columns.csv": (text(lambda: b"image" + b",c" * 1_000_000 + b"\na\n"), "5,000 columns"),
    "columns.json": (text(lambda: json.dumps([{f"c{n}": 1} for n in range(100_000)]).encode()), "5,000 columns"),
    "columns.parquet": (parquet(1, 5001), "5,000 columns"),
    "cells.csv": (text(lambda: b"image" + b",c" * 4000 + b"\n" + b"a\n" * 100_000), "300,000,000 cells"),
    "cells.parquet": (parquet(4_000_000, 100), "300,000,000 cells"),
    "cell.csv": (text(lambda: HEADER + b"a" * 131_073 + b",1\n"), "131072"),
    "line.csv": (text(lambda: b"a" * 100_000_000), "does not look like a table"),
    "nesting.json": (text(lambda: b'[{"image": "a", "labels": ' + b"[" * 32 + b"]" * 32 + b"}]"), "32 levels"),
    "abyss.json": (text(lambda: b"[" * 1_000_000), "32 levels"),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table(work, name):
    write, message = TABLES[name]
    write(work / name)
    outcome = run(work, "import", "labels", name, **CAPS)
    (work / name).unlink()
    assert message in refusal(outcome)
    assert not (work / "study").exists()


def test_images(work):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    folder = make_images(work / "photos", "fine.jpg")
    for name, side in (("large.png", 17_400), ("vast.png", 1_000_000)):
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0))
        (folder / name).write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(1 << 20))))
    hollow(b"\xff\xd8\xff", 1 << 30)(folder / "heavy.jpg")
    said = succeed(work, "import", "images", "photos", **CAPS).said
    assert "heavy.jpg (the file is over 1 GiB), large.png (over 300 megapixels), vast.png (over 300 megapixels)" in said


def test_a_label_studio_export(filled):
    succeed(filled, "review", "push", "--output", "tasks.json")
    hollow(b"[", 2 << 30)(filled / "large.json")
    (filled / "deep.json").write_text("[" * 1_000_000)
    for name, message in (("large.json", "over 2 GiB"), ("deep.json", "damaged")):
        assert message in refusal(run(filled, "review", "pull", "--from", name, **CAPS))
