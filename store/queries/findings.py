"""When each finding of an access report holds.

The conditions are SQL, so that one definition serves a single report, a filtered list and a
count. A repository's findings come back as one integer, with a bit for each.
"""

from collections.abc import Collection
from functools import cache, reduce
from typing import Any

import msgspec
import sqlalchemy as sa

from store.db.reader import Reader
from store.db.records import table
from store.db.sql import Condition, among, param
from store.findings import FINDING_LEVELS, FindingCode, status_of
from store.tables.installations import Installation, Repository
from store.tables.protection import Protection, Ruleset, RulesetUse
from store.vocabulary import AccessStatus, Permissions

_BITS = {code: 1 << place for place, code in enumerate(FINDING_LEVELS)}

_installation, _repository = table(Installation).c, table(Repository).c
_protection, _ruleset, _use = table(Protection).c, table(Ruleset).c, table(RulesetUse).c

type Bits = sa.ColumnElement[Any]
# From each finding about permissions to a list of the grants that earn it, ready to be bound.
type Grants = dict[str, str]


def _constant(value: int | str) -> sa.ColumnElement[Any]:
    """Written into the statement, since binding dozens of parameters would slow every read."""
    return sa.literal_column(repr(value))


def _bit(code: FindingCode) -> Bits:
    return _constant(_BITS[code])


def _bits(conditions: dict[FindingCode, Condition]) -> Bits:
    each = [sa.case((holds, _bit(code)), else_=_constant(0)) for code, holds in conditions.items()]
    return reduce(sa.ColumnElement.bitwise_or, each)


def _findings(is_pending: Condition, is_not_requested: Condition) -> Bits:
    is_active = _installation.status == _constant("active")
    is_checked = _protection.checked_at.is_not(None)
    a_ruleset_changed = sa.exists().where(
        _use.repository_id == _repository.id,
        _use.requires_pull_request,
        _ruleset.id == _use.ruleset_id,
        _ruleset.account_id == _repository.owner_id,
        _ruleset.revision > _protection.revision,
    )
    is_required = _protection.pull_request == _constant("required")
    suspended = _bits({"installation_suspended": ~is_active})
    of_installation: dict[FindingCode, Condition] = {
        "installation_not_checked": _installation.permissions.is_(None),
        "permission_pending": is_pending,
        "permission_not_requested": is_not_requested,
        "read_failed": _installation.last_error.is_not(None),
    }
    of_protection: dict[FindingCode, Condition] = {
        "pull_request_not_required": _protection.pull_request == _constant("not_required"),
        "protection_not_checked": ~is_checked,
        "protection_outdated": is_checked
        & (
            (_protection.doubted_serial > _protection.read_serial)
            | _repository.owner_in_doubt
            | ((_protection.reason == _constant("ruleset")) & a_ruleset_changed)
        ),
        "classic_unreadable": _protection.reason == _constant("classic_unreadable"),
        "empty_repository": _protection.reason == _constant("empty_repository"),
        "app_can_bypass": _protection.app_can_bypass,
        "bypass_not_checked": is_required & _protection.app_can_bypass.is_(None),
        "environments_not_checked": _protection.environments_unread,
        "open_environments": _protection.open_environments != _constant("[]"),
        "read_failed": _protection.last_error.is_not(None),
    }
    return sa.case(
        (_repository.removed | _installation.id.is_(None), _bit("not_installed")),
        # Nothing can be pushed to it, so there is nothing to warn of.
        (_repository.archived, suspended.bitwise_or(_bit("archived"))),
        else_=_bits(of_installation).bitwise_or(
            sa.case((is_active, _bits(of_protection)), else_=suspended)
        ),
    )


# Both are columns over repositories joined to their installations and protections.
# For each finding about permissions, this one takes the stored grants that earn it.
FOUND = _findings(
    among(_installation.permissions, param("permission_pending")),
    among(_installation.permissions, param("permission_not_requested")),
)
# This one saves looking up every grant: it includes both findings about permissions wherever they
# could apply, and the caller drops those for which nothing is missing.
CANDIDATES = _findings(*[_installation.permissions.is_not(None)] * 2)

_GRANTS = (
    sa.select(_installation.permissions).where(_installation.permissions.is_not(None)).distinct()
)


def distinct_grants(db: Reader) -> dict[str, Permissions]:
    """Each set of permissions that some installation has, by its stored text."""
    return {text: msgspec.json.decode(text) for text in db.column(_GRANTS)}


@cache
def codes_in(bits: int) -> tuple[FindingCode, ...]:
    return tuple(code for code, bit in _BITS.items() if bits & bit)


def has_any(codes: Collection[FindingCode]) -> Condition:
    return FOUND.bitwise_and(_constant(sum(_BITS[code] for code in codes))) != _constant(0)


def has_status(status: AccessStatus) -> Condition:
    """A finding that gives this status, and none that would change it."""
    own = [code for code in _BITS if status_of([code]) == status]
    worse = [code for code in _BITS if status_of([*own, code]) != status]
    return ~has_any(worse) if status == "pass" else has_any(own) & ~has_any(worse)
