"""PostgreSQL as hosting providers hand it out: it works, or is refused at start by name."""

import asyncio

import psycopg
import pytest
import trustme

from fixtures.pgbouncer import pooler
from fixtures.postgres import Cluster, create_database
from store.database import open_store
from store.db.postgres.session import SETTINGS
from store.errors import Invalid, StoreError
from tests.support.harness import POSTGRES, eventually, serving

pytestmark = pytest.mark.postgres

ODD_NAME = "fix/\N{GRINNING FACE}-é-日本"


def run(store, sql):
    return store.read(lambda db: db.session.run(sql, {}))


def alter(url, change):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} {change}")


async def test_replicas_work_through_a_pooler(tmp_path, github, repo, database_url):
    alter(database_url, "SET synchronous_commit = off")
    with pooler(database_url) as pooled:
        settings = {"database_url": f"{pooled}?pgbouncer=true&connection_limit=1"}
        async with (
            serving(tmp_path, github, reconciling=False, **settings) as reader,
            serving(tmp_path, github, **settings) as receiver,
        ):
            await receiver.swept()
            pull = repo.open_pull(from_fork=True)
            assert await github.deliver() == [202]
            # More rounds than psycopg takes to prepare a statement.
            for _ in range(12):
                cursor = await reader.cursor()
                news = reader.get("/v1/events", cursor=cursor, wait=30)
                pull.push()
                answer, statuses = await asyncio.gather(news, github.deliver())
                assert (statuses, bool(answer.data)) == ([202], True)
                assert (await reader.pull(repo, pull.number))["headSha"] == pull.head_sha

            in_force = "SELECT current_setting('synchronous_commit'), current_setting('jit')"
            assert await run(reader.store, in_force) == [("on", "off")]
            assert await reader.store.write(lambda tx: tx.session.run(in_force, {})) == [
                ("on", "off")
            ]
            async with open_store(database_url) as direct:
                assert await direct.backend.is_served()

        async with open_store(pooled) as store:

            async def is_unserved():
                return not await store.backend.is_served()

            await eventually(is_unserved)
        # The pooler's other clients find nothing of ours left on its connections.
        with psycopg.connect(pooled, autocommit=True, prepare_threshold=None) as other:
            left = "SELECT name FROM pg_settings WHERE source = 'session' AND name = ANY(%s)"
            for _ in range(10):
                assert other.execute(left, [list(SETTINGS)]).fetchall() == []


async def test_a_pool_of_one_connection_is_slow_but_serves(tmp_path, github, repo, database_url):
    with pooler(database_url, pool_size=1) as pooled:
        async with serving(tmp_path, github, reconciling=False, database_url=pooled):
            repo.open_pull()
            assert await github.deliver() == [202]


@pytest.mark.parametrize(
    "query",
    [
        pytest.param("pgbouncer=true&connection_limit=1&pool_timeout=0&schema=public", id="prisma"),
        pytest.param("sslmode=prefer&supa=base-pooler.x", id="supabase"),
        pytest.param("channel_binding=prefer&options=-c%20statement_timeout%3D60s", id="libpq"),
        pytest.param("ssl=false&prepareThreshold=0&currentSchema=public", id="jdbc"),
        pytest.param("client_encoding=LATIN1", id="client-encoding"),
    ],
)
async def test_the_parameters_of_other_clients(database_url, query):
    async with open_store(f"{database_url}?{query}") as store:
        assert await run(store, f"SELECT '{ODD_NAME}'") == [(ODD_NAME,)]


async def test_an_unknown_parameter_is_named():
    with pytest.raises(Invalid, match="parameter schema,") as refusal:
        async with open_store("postgresql://user:hun?ter2=@127.0.0.1:1/state?schema=hooks"):
            pass
    assert "ter2" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
async def test_another_encoding_is_refused_by_name(encoding):
    options = f"ENCODING '{encoding}' TEMPLATE template0 LOCALE_PROVIDER libc LOCALE 'C'"
    with pytest.raises(Invalid, match=f"encoding {encoding}.*UTF8"):
        async with open_store(create_database(POSTGRES, options)):
            pass


async def test_a_read_only_database_is_not_served_but_can_be_read(deployment, database_url):
    await deployment.create_key()
    alter(database_url, "SET default_transaction_read_only = on")

    refused = await deployment.run("serve")

    assert (refused.code, "is read-only" in refused.err) == (1, True)
    assert (await deployment.run("keys", "list")).code == 0


async def test_tls(tmp_path, github, repo):
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    stranger.cert_pem.write_to_path(tmp_path / "stranger.pem")
    certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes()
    is_encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"

    with Cluster(durable=False, tls_pem=certificate) as cluster:
        url = create_database(cluster.url)
        verified = f"{url}?sslmode=verify-full&sslrootcert={tmp_path}"
        settings = {"database_url": f"{verified}/authority.pem"}
        async with serving(tmp_path, github, reconciling=False, **settings) as hookstate:
            repo.open_pull(head_ref=ODD_NAME)
            assert await github.deliver() == [202]
            assert (await hookstate.pull(repo, 1))["headRef"] == ODD_NAME
            assert await run(hookstate.store, is_encrypted) == [(True,)]

        for unverified in ("sslmode=require", "sslmode=no-verify", "ssl=true"):
            async with open_store(f"{url}?{unverified}") as store:
                assert await run(store, is_encrypted) == [(True,)]

        # Another client's spelling never weakens what libpq's own asks for.
        with pytest.raises(StoreError, match="certificate verify failed"):
            async with open_store(f"{verified}/stranger.pem&ssl=false"):
                pass


async def test_pages_of_names_lose_nothing_to_the_order_of_a_language(start, github):
    # English passes over punctuation, and so has these the other way round.
    names = ["acme/a-z", "acme/a.y", "acme/a_x", "acme/ab"]
    with github.quietly():
        installation = github.install("acme")
        for name in names[::3]:
            installation.add_repository(name.removeprefix("acme/"))
    tenant = await (await start()).tenant("blue", *names)

    reports = await tenant.every("/v1/repositories/access", limit=1)

    assert [report["repository"] for report in reports] == names
