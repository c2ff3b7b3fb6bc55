"""Users' tables of text, however they were typed or saved."""

import csv
import math
import re
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feature_matching_ros.support.errors import InputError
from feature_matching_ros.support.files import written_whole

MAX_FILE_BYTES = 512 << 20
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
# What a spreadsheet writes in place of a number, in any language: #DIV/0!, #NAME?, #N/A, ####.
_FAILED_CELL = re.compile(r"#[^\sa-z#]+[!?]|#N[/.]?[A-Z]\.?|#{3,}|Err:\d+")


class Row(NamedTuple):
    path: Path
    line: int
    cells: list[str]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {problem}")

    def number(self, column: int, finite: bool = True) -> float:
        number = _number(self.cells[column])
        if number is None or (finite and not math.isfinite(number)):
            raise self.error(f"{self.cells[column]!r} is not a finite number")
        return number

    def nanoseconds(self, column: int, unit_ns: int) -> int:
        """A stamp with all its digits, which a float would round."""
        if not abs(self.number(column)) * unit_ns < 2**63:
            raise self.error(f"{self.cells[column]} is too large for a stamp")
        return round(Decimal(self.cells[column].replace(",", ".")) * unit_ns)

    def numbers(self, first_column: int = 0) -> list[float]:
        return [self.number(column) for column in range(first_column, len(self.cells))]


def read_rows(path: str | Path) -> list[Row]:
    """The rows that hold anything, split at semicolons, tabs, commas or spaces."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MB: too large for a table")
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        separator = _separator(lines)
        rows = [Row(path, at, _cells(line, separator)) for at, line in enumerate(lines, 1)]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not a table of UTF-8 text: {error}") from error
    _check_commas(rows)
    return [row for row in rows if row.cells]


def read_columns(path: str | Path, names: Sequence[str]) -> list[Row]:
    """The rows below the header, each with the cells of these lower-case names, in this order."""
    rows = iter(read_rows(path))
    for row in rows:
        header = [cell.lstrip("# ").lower() for cell in row.cells]
        if set(names) <= set(header):
            break
    else:
        raise InputError(f"{path} has no header row with the columns {', '.join(names)}")
    if twice := [name for name in names if header.count(name) > 1]:
        raise row.error(f"the column {twice[0]} is there twice")
    columns = [header.index(name) for name in names]
    chosen = []
    for row in rows:
        if len(row.cells) > len(header):
            raise row.error(f"{len(row.cells)} cells, where the header has {len(header)}")
        cells = row.cells + [""] * len(header)
        chosen.append(row._replace(cells=[cells[column] for column in columns]))
    return chosen


def read_numbers(path: str | Path, widths: Collection[int]) -> np.ndarray:
    """A table of numbers with one of these widths. Titles, a header and comments are left out."""
    return headed_numbers(path, read_rows(path), widths)[1]


def headed_numbers(
    path: str | Path, rows: Iterable[Row], widths: Collection[int]
) -> tuple[list[list[str]], np.ndarray]:
    """The rows above the table, of which one may be its header, and the table."""
    headings, table = list[list[str]](), list[list[float]]()
    for row in rows:
        expected = [len(table[0])] if table else sorted(widths)
        if _is_remark(row.cells, expected, may_be_heading=not table):
            if not table:
                headings.append(row.cells)
            continue
        if len(row.cells) not in expected:
            raise row.error(f"{len(row.cells)} values, not {' or '.join(map(str, expected))}")
        table.append(row.numbers())
    if not table:
        raise InputError(f"{path} has no rows of numbers")
    return headings, np.array(table)


def read_stamped_rows(path: str | Path) -> tuple[list[list[str]], list[Row]]:
    """The titles and the header, and the rows from the first that has a number."""
    headings, rows = list[list[str]](), list[Row]()
    for row in read_rows(path):
        is_comment = row.cells[0].startswith("#") and not _has_failed(row.cells[0])
        is_data = len(row.cells) > 1 and any(re.match(r"[+-]?\d", cell) for cell in row.cells)
        if not is_comment and (rows or is_data):
            rows.append(row)
        elif not rows:
            headings.append(row.cells)
    if not rows:
        raise InputError(f"{path} has no rows of data")
    return headings, rows


def write_table(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As CSV. Text that a spreadsheet would run as a formula is marked as text."""
    with (
        written_whole(path) as partial,
        partial.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(
            [f"'{cell}" if _is_formula(cell) else cell for cell in row] for row in rows
        )


def _is_remark(cells: list[str], widths: Collection[int], may_be_heading: bool) -> bool:
    """A data row with cells such as #DIV/0! is not a remark: skipping it would lose data."""
    numbers, failures = sum(map(_is_number, cells)), sum(map(_has_failed, cells))
    is_rule = not "".join(cells).strip("#")
    if len(cells) in widths and numbers + failures == len(cells) and not is_rule:
        return False
    if cells[0].startswith("#"):
        return True
    starts_as_data = len(cells) in widths and _is_number(cells[0])
    return may_be_heading and not starts_as_data and 2 * numbers <= len(cells)


def _has_failed(cell: str) -> bool:
    return _FAILED_CELL.fullmatch(cell) is not None


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and not _is_number(cell)


def _check_commas(rows: Sequence[Row]) -> None:
    """Beside numbers with a decimal point, a comma may as well group thousands."""
    commas = ((row, cell) for row in rows for cell in row.cells if _DECIMAL_COMMA.fullmatch(cell))
    if (first := next(commas, None)) and any(
        "." in cell and _is_number(cell) for row in rows for cell in row.cells
    ):
        raise first[0].error(f"{first[1]!r} is ambiguous: other numbers have a decimal point")


def _separator(lines: Sequence[str]) -> str | None:
    """The first that most of the last lines hold, as titles come first. None for spaces."""
    sample = [line.strip(" ") for line in lines if line.strip() and line[0] != "#"][-20:]
    for separator in ";\t,":
        if sum(separator in line for line in sample) * 2 > len(sample):
            words = sample[-1].split()
            is_decimal = separator == "," and len(words) > 1 and all(map(_is_number, words))
            return None if is_decimal else separator
    return None


def _cells(line: str, separator: str | None) -> list[str]:
    split = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        if separator
        else line.split()
    )
    cells = [cell.strip() for cell in split]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    return _number(cell) is not None


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell)
    except ValueError:
        return None
