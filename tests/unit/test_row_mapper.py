"""What a type checker lets through either works, or fails at once and says what to do."""

import sqlite3

import pytest
import sqlalchemy as sa
import sqlmodel

from store.db.records import table
from store.db.sql import param
from store.tables.deliveries import Bundle, Delivery

BUNDLES, DELIVERIES = table(Bundle), table(Delivery)


@pytest.mark.parametrize(
    ("misuse", "advice"),
    [
        pytest.param(lambda: sa.select(Bundle), r"table\(Bundle\)", id="select"),
        pytest.param(lambda: sqlmodel.select(Bundle), r"table\(Bundle\)", id="sqlmodel-select"),
        pytest.param(lambda: sa.delete(Bundle), r"table\(Bundle\)", id="delete"),
        pytest.param(lambda: Bundle.id == 1, r"table\(Bundle\)", id="column"),
        pytest.param(lambda: Bundle(1, 0, b"").model_dump(), "msgspec", id="model-dump"),
        pytest.param(lambda: Bundle.model_validate({}), "msgspec", id="model-validate"),
    ],
)
def test_a_record_used_as_a_model_says_what_to_do(misuse, advice):
    with pytest.raises((TypeError, AttributeError), match=advice):
        misuse()


async def test_statements_work_or_fail_at_once(start):
    store = (await start(reconciling=False)).store
    ids = sa.select(BUNDLES.c.id).order_by(BUNDLES.c.id)
    await store.write(lambda tx: [tx.put(Bundle(n, tx.now, b"")) for n in (1, 2, 3)])

    async def column(statement, **parameters):
        return await store.read(lambda db: db.column(statement, **parameters))

    assert await column(ids.where(BUNDLES.c.id.in_([1, 3]))) == [1, 3]
    assert await column(ids.where(BUNDLES.c.id.not_in([1])).limit(param("most")), most=1) == [2]
    assert await column(ids.where(BUNDLES.c.id.in_([]))) == []
    with pytest.raises(TypeError, match="among"):
        await column(ids.where(BUNDLES.c.id.in_(param("wanted"))), wanted=[1])
    with pytest.raises(TypeError, match="needs after, and was given aftr"):
        await column(ids.where(BUNDLES.c.id > param("after")), aftr=1)
    with pytest.raises(TypeError, match="columns of bundles"):
        await store.read(lambda db: db.records(Bundle, ids))

    some = {"id": "a", "event": "ping", "received_at": store.clock(), "route": "webhook"}
    await store.write(lambda tx: tx.rows(sa.insert(DELIVERIES).values(some)))
    assert await store.read(lambda db: db.one(Delivery, "a")) == Delivery(**some)


def test_other_users_of_sqlite3_are_left_alone():
    assert not {bool, type(None)} & {kind for kind, _ in sqlite3.adapters}


async def test_none_is_stored_as_null(start):
    store = (await start(reconciling=False)).store
    await store.write(lambda tx: tx.put(Delivery("a", "ping", tx.now, "webhook")))

    nulls = sa.select(DELIVERIES.c.id).where(
        DELIVERIES.c.error.is_(None), DELIVERIES.c.number.is_(None)
    )
    assert await store.read(lambda db: db.column(nulls)) == ["a"]
