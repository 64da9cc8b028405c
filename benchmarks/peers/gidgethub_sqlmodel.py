"""The usual gidgethub receiver on aiohttp, with a synced SQLModel commit for each delivery."""

import json
import os
import sqlite3

import sqlalchemy as sa
from aiohttp import web
from gidgethub import routing, sansio
from sqlmodel import Field, Session, SQLModel, create_engine

engine = create_engine(f"sqlite:///{os.environ['DATABASE']}")
router = routing.Router()


class Delivery(SQLModel, table=True):
    __tablename__ = "deliveries"

    id: str = Field(primary_key=True)
    event: str
    payload: str


class HeadMove(SQLModel, table=True):
    __tablename__ = "head_moves"

    id: int | None = Field(default=None, primary_key=True)
    repository_id: int
    number: int
    old: str
    new: str


@sa.event.listens_for(engine, "connect")
def make_durable(connection: sqlite3.Connection, _: object) -> None:
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")


@router.register("pull_request", action="synchronize")
async def record(event: sansio.Event) -> None:
    data = event.data
    move = HeadMove(
        repository_id=data["repository"]["id"],
        number=data["number"],
        old=data["before"],
        new=data["after"],
    )
    with Session(engine) as session:
        session.add(Delivery(id=event.delivery_id, event=event.event, payload=json.dumps(data)))
        session.add(move)
        session.commit()


async def receive(request: web.Request) -> web.Response:
    secret = os.environ["WEBHOOK_SECRET"]
    event = sansio.Event.from_http(request.headers, await request.read(), secret=secret)
    await router.dispatch(event)
    return web.Response(status=202)


if __name__ == "__main__":
    SQLModel.metadata.create_all(engine)
    app = web.Application()
    app.router.add_post(os.environ["WEBHOOK_PATH"], receive)
    web.run_app(app, host=os.environ["HOST"], port=int(os.environ["PORT"]), access_log=None)
