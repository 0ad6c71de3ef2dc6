"""A statement that is built once, for the queries that every turn makes.

SQLAlchemy takes several times as long to prepare and wrap a short query as SQLite takes to run it.
So on SQLite its SQL and conversions are kept, and go straight to the driver.
"""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql import operators, visitors

Record = dict[str, Any]
Source = sa.Select[*tuple[Any, ...]] | sa.UpdateBase

_SQLITE = sqlite.dialect(paramstyle="named")


def given(name: str) -> sa.BindParameter[Any]:
    """Stand for a value that comes with each use. In an update, no column may have this name."""
    return sa.bindparam(name)


def run_raw(tx: sa.Connection, sql: str, values: Mapping[str, Any] | None = None) -> list[Any]:
    """Run SQL straight on SQLite's driver, and raise the errors that SQLAlchemy would."""
    driver: Any = tx.connection.dbapi_connection
    try:
        rows: list[Any] = driver.execute(sql, values or ()).fetchall()
    except sqlite3.Error as error:
        raise sa.exc.DBAPIError.instance(sql, None, error, sqlite3.Error) from error
    return rows


class Statement:
    def __init__(self, source: Source) -> None:
        self._source = source
        #: There is one for each set of names, which in an insert or an update say what is set.
        self._plans: dict[tuple[str, ...], _Plan] = {}

    def run(self, tx: sa.Connection, /, **values: Any) -> list[Record]:
        if tx.dialect.name != "sqlite":
            result = tx.execute(self._source, values)
            return [dict(row) for row in result.mappings()] if result.returns_rows else []
        if (plan := self._plans.get(names := tuple(values))) is None:
            plan = self._plans[names] = _Plan(self._source, names)
        return plan.run(tx, values)

    def run_each(self, tx: sa.Connection, rows: Sequence[Record]) -> None:
        if tx.dialect.name != "sqlite":
            tx.execute(self._source, rows)
            return
        for row in rows:
            self.run(tx, **row)

    def first(self, tx: sa.Connection, /, **values: Any) -> Record | None:
        return rows[0] if (rows := self.run(tx, **values)) else None

    def scalars(self, tx: sa.Connection, /, **values: Any) -> list[Any]:
        return [next(iter(row.values())) for row in self.run(tx, **values)]

    def scalar(self, tx: sa.Connection, /, **values: Any) -> Any:
        return next(iter(self.scalars(tx, **values)), None)


class _Plan:
    def __init__(self, source: Source, names: Sequence[str]) -> None:
        statement: Any = visitors.replacement_traverse(source, {}, _list_as_json)
        compiled = statement.compile(dialect=_SQLITE, column_keys=[*names])
        self._sql = compiled.string
        self._fixed: Record = {}
        self._encoders: dict[str, Callable[[Any], Any]] = {}
        for bind, name in compiled.bind_names.items():
            encode = bind.type.dialect_impl(_SQLITE).bind_processor(_SQLITE)
            if name not in names and not bind.required:
                self._fixed[name] = encode(bind.value) if encode else bind.value
            elif encode:
                self._encoders[name] = encode
        columns = source.exported_columns
        self._columns = [*map(str, columns.keys())]
        self._decoders = {
            str(name): decode
            for name, column in columns.items()
            if (decode := column.type.dialect_impl(_SQLITE).result_processor(_SQLITE, None))
        }

    def run(self, tx: sa.Connection, values: Record) -> list[Record]:
        for name, encode in self._encoders.items():
            values[name] = encode(values[name])
        found = run_raw(tx, self._sql, self._fixed | values)
        records = [dict(zip(self._columns, row, strict=True)) for row in found]
        for name, decode in self._decoders.items():
            for record in records:
                record[name] = decode(record[name])
        return records


class _JsonList(sa.TypeDecorator[Any]):
    impl, cache_ok = sa.JSON, True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> list[Any]:
        return list(value)


def _list_as_json(element: Any, **_: Any) -> Any:
    """Pass the list of an `IN` as one JSON value, so that the SQL is the same for any length."""
    is_in = getattr(element, "operator", None) in (operators.in_op, operators.not_in_op)
    if not (is_in and isinstance(members := element.right, sa.BindParameter)):
        return None
    name = members.key if members.required else None
    as_json = sa.bindparam(name, members.value, _JsonList(), required=members.required)
    rows = sa.select(sa.func.json_each(as_json).table_valued("value"))
    return element.operator(element.left, rows)
