"""Write the line of pandas that reads a table correctly."""

import json
import re
from typing import Any

from freehold.reader.parsers.summary import KNOWN_BLANKS
from freehold.reader.table_columns import FULL_WIDTH, Column, Notation
from freehold.reader.table_layout import Csv, Table, cell_at

_UTF8 = ("ascii", "utf-8", "utf-8-sig")
_EXPONENT = re.compile(r"\d[eE][-+]?\d")
_NUMBER = re.compile(r"[-\d.: ]+")
_MAX_LISTED = 20


def loader(path: str, table: Table) -> str:
    reader = "read_excel" if table.sheet else "read_csv"
    arguments = [f"{name}={literal(value)}" for name, value in _options(table).items() if value]
    if _has_blank_words(table.columns):
        arguments.append("keep_default_na=False")
    if not table.has_header:
        arguments.append("header=None")
    line = f"df = pd.{reader}({', '.join([literal(path), *arguments])})"
    if table.span > table.row_count:
        line += '.dropna(how="all")'
    cleaners = {column.name: code for column in table.columns if (code := _cleaner(column, table))}
    if cleaners:
        pairs = (f"{literal(name)}: lambda d: {code}" for name, code in cleaners.items())
        line += f".assign(**{{{', '.join(pairs)}}})"
    if any(column.name != column.name.strip() for column in table.columns):
        line += ".rename(columns=str.strip)"
    return line


def literal(value: Any) -> str:
    return "True" if value is True else json.dumps(value, ensure_ascii=False)


def _options(table: Table) -> dict[str, Any]:
    columns, notation, source = table.columns, table.notation, table.source
    dates = {c.name: c.date_format for c in columns if c.kind == "date" and not c.decorated}
    formats = {*dates.values()}
    as_text = [c for c in columns if c.codes or c.padded or c.decorated or _needs_parsing(c, table)]
    if isinstance(source, Csv):
        options = {
            "encoding": source.encoding not in _UTF8 and source.encoding,
            "sep": source.delimiter != "," and source.delimiter,
            "skipinitialspace": source.spaced,
        }
    else:
        options = {"sheet_name": source.name, "engine": source.engine}
    return options | {
        "skiprows": [*range(table.top.at), table.units.at] if table.units else table.top.at,
        "nrows": (table.footer or table.ends_in_blank_rows) and table.span,
        "names": _needs_names(table) and [column.name for column in columns],
        "usecols": len(table.places) < table.width and table.places,
        "decimal": notation.decimal != "." and notation.decimal,
        "thousands": notation.thousands.isascii() and notation.thousands,
        "na_values": _blanks(columns),
        "dtype": {column.name: "str" for column in as_text},
        "parse_dates": list(dates),
        "date_format": not all(form.startswith("%Y-") for form in formats)
        and (dates if len(formats) > 1 else min(formats)),
    }


def _needs_names(table: Table) -> bool:
    """Return whether to name the columns. pandas keeps years as numbers and misses merges."""
    if not (table.has_header and table.sheet):
        return not table.has_header
    titles = [(cell_at(table.top.cells, at), cell_at(table.top.texts, at)) for at in table.places]
    differ = any(shown != value.strip() or _NUMBER.fullmatch(value) for value, shown in titles)
    return differ or bool(table.groups) or table.top.at in table.sheet.merged_rows


def _blanks(columns: list[Column]) -> list[str] | dict[str, list[str]]:
    blanks = {cell for column in columns for cell in column.blanks}
    texts = {value for column in columns if column.kind == "text" for value in column.values}
    if not _has_blank_words(columns):
        if not blanks & texts:
            return sorted(blanks - KNOWN_BLANKS)
        return {c.name: sorted(own) for c in columns if (own := {*c.blanks} - KNOWN_BLANKS)}
    if not blanks & texts:
        return sorted({"", *blanks})
    return {column.name: sorted({"", *column.blanks}) for column in columns}


def _has_blank_words(columns: list[Column]) -> bool:
    """Return whether a text column has a word that pandas would blank, such as NA for Namibia."""
    return any(c.kind == "text" and not KNOWN_BLANKS.isdisjoint(c.values) for c in columns)


def _needs_parsing(column: Column, table: Table) -> bool:
    """Return whether a column has numbers that the options of pandas cannot read."""
    usual = table.notation
    readable = usual if usual.thousands.isascii() else Notation(usual.decimal)
    return column.kind == "number" and (column.decorated or readable not in column.notations)


def _cleaner(column: Column, table: Table) -> str:
    """Return the code that mends a column after it is read, or "" if it needs none."""
    cells = code = f"d[{literal(column.name)}]"
    if column.decorated and any(map(FULL_WIDTH.search, column.values)):
        code += '.str.normalize("NFKC")'
    if _needs_parsing(column, table):
        code = _as_number(code, column, table)
    elif column.kind == "date" and column.decorated:
        code = f"pd.to_datetime({code}.str.strip(), format={literal(column.date_format)})"
    elif column.padded:
        code += ".str.strip()"
    if sheet := table.sheet:
        code += _zero_padding(column, sheet.digits.get(column.at, 0))
        # Pandas has a merged cell's value only in its first row.
        if column.at in sheet.merged_columns and sheet.merged_rows[-1] > table.rows[0].at:
            code += _merged_fill(column, table)
    return "" if code == cells else code


def _zero_padding(column: Column, digits: int) -> str:
    """Return code that restores leading zeros. A sheet stores the postcode 01067 as 1067."""
    numbers = [value for value in column.values if value.isdigit()]
    if not (column.codes and digits) or any(len(number) < digits for number in numbers):
        return ""
    if len(numbers) == len(column.values):
        return f".str.zfill({digits})"
    return rf'.str.replace(r"^\d+$", lambda m: m[0].zfill({digits}), regex=True)'


def _merged_fill(column: Column, table: Table) -> str:
    """Return code that fills merged cells downwards, but not cells that are simply blank."""
    if not column.blanks:
        return ".ffill()"
    if table.summary.between:
        return ""
    blank = [at for at, row in enumerate(table.rows) if not cell_at(row.cells, column.at)]
    return f".ffill().mask(d.index.isin(d.index[{blank}]))" if len(blank) <= _MAX_LISTED else ""


def _as_number(cells: str, column: Column, table: Table) -> str:
    notation = table.notation if table.notation in column.notations else column.notations[0]
    decimal = notation.decimal
    if any("(" in value or "\u2212" in value for value in column.values):
        cells += '.str.replace("[(\u2212]", "-", regex=True)'
    if any(map(_EXPONENT.search, column.values)):
        cells += rf'.str.replace(r"(?!(?<=\d)[eE][-+\d])[^0-9{decimal}-]", "", regex=True)'
    else:
        cells += f'.str.replace("[^0-9{decimal}-]", "", regex=True)'
    if any(value.endswith("-") for value in column.values):
        cells += r'.str.replace("(.+)-$", r"-\1", regex=True)'
    if decimal != ".":
        cells += '.str.replace(",", ".")'
    return f"pd.to_numeric({cells})"
