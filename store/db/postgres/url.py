"""From a URL, as a hosting provider prints it, to libpq's options."""

import re
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo

from store.errors import Invalid

DEFAULTS = {
    "application_name": "hookstate",
    "connect_timeout": 2,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
    "tcp_user_timeout": 4000,
}
# These tune the pools of other clients, such as Prisma, and mean nothing here.
IGNORED = {
    "connection_limit",
    "pgbouncer",
    "pool_timeout",
    "prepareThreshold",
    "prepared_statement_cache_size",
    "statement_cache_size",
    "supa",
    "uselibpqcompat",
}
# Other clients' spellings, and libpq's for the same thing.
RESPELT = {
    "currentSchema=public": "",
    "schema=public": "",
    "ssl=false": "sslmode=disable",
    "ssl=require": "sslmode=require",
    "ssl=true": "sslmode=require",
    "sslmode=no-verify": "sslmode=require",
}

_PARAMETERS = {option.keyword.decode() for option in Conninfo.get_defaults()}
# libpq would take the rest of such a password for the host or database, and quote it in errors.
_SPILLED_PASSWORD = re.compile(r"://[^@/]*[@/][^?]*@")
# As for libpq, a question mark in the password does not start the query.
_QUERY = re.compile(r"://(?:[^@/]*@)?+[^?]*\?(.*)", re.DOTALL)
_NOT_VALID = (
    "HOOKSTATE_DATABASE_URL is not a valid PostgreSQL URL; "
    "check its parameters, and percent-encode the password"
)


def connection_options(url: str) -> dict[str, Any]:
    if _SPILLED_PASSWORD.search(url):
        raise Invalid(_NOT_VALID)
    if query := _QUERY.search(url):
        # The last of two counts, and another client's spelling must not override libpq's own.
        parameters = sorted(query[1].split("&"), key=lambda each: each not in RESPELT)
        url = url[: query.start(1)] + "&".join(filter(None, map(_for_libpq, parameters)))
    try:
        given = conninfo_to_dict(url)
    except psycopg.ProgrammingError, UnicodeError:
        # libpq's own message quotes the URL, password and all.
        raise Invalid(_NOT_VALID) from None
    return DEFAULTS | given | {"client_encoding": "UTF8"}


def _for_libpq(parameter: str) -> str:
    """Empty for one to leave out."""
    name, equals, _ = unquote(parameter).partition("=")
    if name in IGNORED:
        return ""
    if parameter in RESPELT:
        return RESPELT[parameter]
    if equals and name.isidentifier() and name not in _PARAMETERS:
        raise Invalid(
            f"HOOKSTATE_DATABASE_URL has the parameter {name}, which PostgreSQL's client does not "
            "know; remove it, or use one of libpq's"
        )
    return parameter
