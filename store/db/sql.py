"""Statements, compiled once for each database."""

from collections.abc import Iterable
from typing import Any, cast
from weakref import WeakKeyDictionary

import msgspec
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

type Statement = sa.ClauseElement
type Condition = sa.ColumnElement[bool]


class Compiled:
    """A statement's text for one database, and the parameters that it takes."""

    def __init__(self, statement: Statement, dialect: sa.Dialect) -> None:
        result = cast(SQLCompiler, statement.compile(dialect=dialect))
        unset = {name: bind for bind, name in result.bind_names.items() if bind.required}
        if any(bind.expanding for bind in unset.values()):
            raise TypeError("a list cannot be a parameter of in_(); use among() and as_list()")
        # Gives each value of an in_([…]) a parameter of its own.
        expanded = result.construct_expanded_state(dict.fromkeys(unset))
        self.sql = expanded.statement
        self.columns = tuple(getattr(statement, "exported_columns", {}).keys())
        # SQLAlchemy leaves the defaults of an INSERT to its own engine, which is not used.
        defaults = {each.key: _default_of(each) for each in result.insert_prefetch}
        self._constants = dict(expanded.parameters) | defaults
        self._required = frozenset(unset)

    def bind(self, given: dict[str, Any]) -> dict[str, Any]:
        if missing := self._required.difference(given):
            raise TypeError(
                f"the statement needs {', '.join(sorted(missing))}, "
                f"and was given {', '.join(sorted(given)) or 'nothing'}"
            )
        return self._constants | given


def _default_of(column: sa.Column[Any]) -> Any:
    if not isinstance(column.default, sa.ColumnDefault) or not column.default.is_scalar:
        raise TypeError(f"the INSERT must give {column.name} a value")
    return column.default.arg


_compiled: WeakKeyDictionary[Statement, dict[str, Compiled]] = WeakKeyDictionary()


def compiled(statement: Statement, dialect: sa.Dialect) -> Compiled:
    """Keep a hot statement alive to compile it only once."""
    by_dialect = _compiled.get(statement)
    if by_dialect is None:
        by_dialect = _compiled[statement] = {}
    if dialect.name not in by_dialect:
        by_dialect[dialect.name] = Compiled(statement, dialect)
    return by_dialect[dialect.name]


def param(name: str) -> sa.BindParameter[Any]:
    return sa.bindparam(name)


def using_index[Select: sa.Select[Any]](statement: Select, table: sa.Table, index: str) -> Select:
    """SQLite keeps no statistics here, and guesses badly where several indexes would do."""
    return statement.with_hint(table, f"INDEXED BY {index}", "sqlite")


class _Unindexed(FunctionElement[int]):
    inherit_cache = True


def unindexed_on_postgres(column: sa.ColumnElement[int]) -> sa.ColumnElement[int]:
    """PostgreSQL takes no hints. Left to itself, it may walk a whole table by this column."""
    return _Unindexed(column)


@compiles(_Unindexed, "sqlite")
def _unindexed_on_sqlite(element: _Unindexed, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(element.clauses, **options)


@compiles(_Unindexed, "postgresql")
def _unindexed_on_postgres(element: _Unindexed, compiler: SQLCompiler, **options: Any) -> str:
    return f"({compiler.process(element.clauses, **options)} + 0)"


class _Among(FunctionElement[bool]):
    inherit_cache = True


def among(
    column: sa.ColumnElement[Any], values: Iterable[Any] | sa.BindParameter[Any]
) -> Condition:
    """`column IN values`, sent as one parameter so that any number of values fits."""
    return _Among(column, values if isinstance(values, sa.BindParameter) else as_list(values))


def as_list(values: Iterable[Any]) -> str:
    """The value for a parameter of `among`."""
    return msgspec.json.encode(list(values)).decode()


@compiles(_Among, "sqlite")
def _among_on_sqlite(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({column} IN (SELECT value FROM json_each({values})))"


@compiles(_Among, "postgresql")
def _among_on_postgres(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    kind = element.clauses.clauses[0].type.compile(compiler.dialect)
    return f"({column} = ANY(ARRAY(SELECT json_array_elements_text({values}::json))::{kind}[]))"
