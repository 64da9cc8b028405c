"""SIGKILL under load loses nothing that was acknowledged, and doubles nothing."""

import asyncio
import random
import signal
import sqlite3
from contextlib import closing

import aiohttp
import pytest

from tests.support.feed_replica import FeedReplica, converged, pull_on_github
from tests.support.harness import Gateway, eventually

SENDERS = 16


class Load:
    """Head moves from many senders. They bypass GitHub's log, so no recovery can hide a loss."""

    def __init__(self, github, repo, session):
        self._github, self._session = github, session
        self.pulls = [repo.open_pull(f"fix-{n}", from_fork=True) for n in range(SENDERS)]
        self.moves = {pull: [] for pull in self.pulls}
        self.acknowledged, self.unanswered = [], github.forget()

    async def send(self, url, delivery):
        body, headers = self._github.signed(delivery)
        async with self._session.post(url, data=body, headers=headers) as answer:
            return answer.status

    async def send_all(self, url, deliveries):
        lanes = [deliveries[start::SENDERS] for start in range(SENDERS)]

        async def send_each(lane):
            return {await self.send(url, delivery) for delivery in lane}

        return set().union(*await asyncio.gather(*map(send_each, lanes)))

    async def until_it_dies(self, url):
        await asyncio.gather(*(self._keep_pushing(url, pull) for pull in self.pulls))

    async def _keep_pushing(self, url, pull):
        while True:
            self.moves[pull].append((pull.head_sha, pull.push(conflicting=random.random() < 0.5)))
            [delivery] = self._github.forget()
            try:
                status = await self.send(url, delivery)
            except aiohttp.ClientError:
                self.unanswered.append(delivery)
                return
            assert status in (202, 503)
            (self.acknowledged if status == 202 else self.unanswered).append(delivery)


async def kill_under_load(server, load):
    """Returns the deliveries that were acknowledged before the end."""
    earlier = len(load.acknowledged)
    sending = asyncio.create_task(load.until_it_dies(server.webhook_url))

    async def is_under_way():
        return len(load.acknowledged) > earlier + SENDERS or sending.done()

    await eventually(is_under_way)
    await asyncio.sleep(random.uniform(0, 0.3))
    assert await server.stop(signal.SIGKILL) == -signal.SIGKILL
    await sending
    return load.acknowledged[earlier:]


@pytest.mark.parametrize(
    "kills", [2, pytest.param(100, marks=[pytest.mark.soak, pytest.mark.timeout(1800)])]
)
async def test_sigkill_under_load(deployment, github, repo, database_url, kills):
    key, feed = await deployment.create_key(), FeedReplica()
    # A kill can swallow GitHub's one UNKNOWN, and the verdict then waits out the settle time.
    async with deployment.server(SETTLE_SECONDS=2) as server, aiohttp.ClientSession() as session:
        gateway, load = Gateway(session, server.url, key), Load(github, repo, session)
        for _ in range(kills):
            await feed.follow(gateway)
            acknowledged = await kill_under_load(server, load)
            await server.start()
            assert await load.send_all(server.webhook_url, acknowledged) == {200}
        assert await load.send_all(server.webhook_url, load.unanswered) <= {200, 202}

        for pull, moves in load.moves.items():
            recorded = await gateway.head_moves(repo, pull.number)
            assert [(move["before"], move["after"]) for move in recorded] == moves
        await feed.follow(gateway)
        assert feed.pulls == {(repo.id, each.number): pull_on_github(each) for each in load.pulls}
        if kills > 2:  # the short run cannot wait for the leases of the dead to expire
            await converged(gateway, github, feed)

    assert "Traceback" not in server.log.read_text()
    if database_url is None:
        with closing(sqlite3.connect(next(deployment.folder.glob("data/*.db")))) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    print(
        f"{kills} kills, {len(load.acknowledged)} deliveries acknowledged, "
        f"{len(load.unanswered)} cut off, {len(feed.events)} events"
    )
