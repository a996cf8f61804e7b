"""Writing a table in any of the ways that people and their programs save one."""

import csv
import io
import json
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import openpyxl
import pandas as pd
from hypothesis import strategies as st

from privlabel.importing.labels import reading
from privlabel.importing.labels.candidate import Setting


def read_labels(source, taxonomy, images=()):
    [file] = reading.read_labels(source, Setting(taxonomy, images={name: Path(name) for name in images})).files
    return file


class FilePath(str):
    """A cell that Windows would write with backslashes."""


@dataclass(frozen=True)
class Dialect:
    format: str
    delimiter: str
    encoding: str
    ending: str
    above: str
    booleans: tuple[object, object]
    header_case: str
    quote_all: bool
    decimal_comma: bool
    index_column: bool
    empty_rows: bool
    spaces: bool
    backslashes: bool
    decomposed: bool
    reversed_columns: bool

    def write(self, folder, rows):
        """`rows` are dicts of text, numbers, booleans and None."""
        columns = list(rows[0])[:: -1 if self.reversed_columns else 1]
        header = [self._text(getattr(name, self.header_case)()) for name in columns]
        body = [[self._cell(row[name]) for name in columns] for row in rows]
        if self.index_column:
            header, body = ["", *header], [[number, *row] for number, row in enumerate(body)]
        if self.empty_rows:
            body = [one for row in body for one in (row, [None] * len(row))]
        path = folder / f"table.{self.format}"
        getattr(self, f"_{self.format}")(path, header, body)
        return path

    def _text(self, text):
        text = text.replace("\n", self.ending)
        return f" {text}  " if self.spaces else text

    def _cell(self, value):
        if isinstance(value, bool):
            return self.booleans[value]
        if isinstance(value, float) and self.decimal_comma:
            return str(value).replace(".", ",")
        if isinstance(value, FilePath) and self.backslashes:
            value = value.replace("/", "\\")
        if isinstance(value, str):
            return self._text(unicodedata.normalize("NFD", value) if self.decomposed else value)
        return value

    def _save(self, path, text):
        try:
            path.write_bytes(text.encode(self.encoding))
        except UnicodeEncodeError:
            path.write_bytes(text.encode())

    def _csv(self, path, header, body):
        stream = io.StringIO(newline="")
        stream.write(self.above.format(self.delimiter).replace("\n", self.ending))
        quoting = csv.QUOTE_ALL if self.quote_all else csv.QUOTE_MINIMAL
        csv.writer(stream, delimiter=self.delimiter, lineterminator=self.ending, quoting=quoting).writerows(
            [header, *body]
        )
        self._save(path, stream.getvalue())

    def _json(self, path, header, body):
        text = json.dumps([dict(zip(header, row, strict=True)) for row in body], indent=2, ensure_ascii=self.quote_all)
        self._save(path, text.replace("\n", self.ending))

    def _jsonl(self, path, header, body):
        lines = (json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=self.quote_all) for row in body)
        self._save(path, "".join(line + self.ending for line in lines))

    def _xlsx(self, path, header, body):
        book = openpyxl.Workbook()
        for row in [*([line] for line in self.above.splitlines() if "sep=" not in line), header, *body]:
            book.active.append(row)
        for cell in (cell for row in book.active.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
        book.save(path)

    def _parquet(self, path, header, body):
        pd.DataFrame(body, columns=header).to_parquet(path)


dialects = st.builds(
    Dialect,
    format=st.sampled_from(["csv"] * 4 + ["json", "jsonl", "xlsx", "parquet"]),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from(["", "Labels\n", "Round two, final; checked\n\n", "sep={}\n"]),
    booleans=st.sampled_from(
        [(0, 1), (0.0, 1.0), (False, True), ("false", "TRUE"), ("No", "Yes"), ("absent", "Present"), ("0,0", "1,0")]
    ),
    header_case=st.sampled_from(["lower", "upper", "title"]),
)
