"""Telling a body from that of another event. The event's name is a header, and is not signed."""

import msgspec

from ingest.events.payload import Payload

# The top-level field that each of GitHub's events keeps its subject in, where it has one. A list of
# what is foreign, rather than of what is allowed, lets GitHub add fields to the events that we use.
SUBJECTS = frozenset(
    """
    account alert answer blocked_user build check_run check_suite client_payload comment context
    definition deployment deployment_status discussion exemption_request forkee hook_id inputs issue
    key label marketplace_purchase member membership merge_group milestone new_property_values
    package pages personal_access_token_request project project_card project_column projects_v2
    projects_v2_item projects_v2_status_update pull_request ref registry_package release
    repositories_added repositories_removed repository_advisory repository_ruleset review rule
    security_advisory sponsorship starred_at team thread workflow_job workflow_run
    """.split()  # noqa: SIM905
)
# Those of the events that we use.
OWN_SUBJECTS = {
    "pull_request": {"pull_request", "label", "milestone"},
    "installation_repositories": {"repositories_added", "repositories_removed"},
    "installation_target": {"account"},
    "repository_ruleset": {"repository_ruleset"},
    "branch_protection_rule": {"rule"},
}

_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def check_subject(event: str, payload: Payload, body: bytes | bytearray) -> None:
    # No other event has these two shapes, which spares most deliveries a second decoding.
    if event == "push" or (event == "pull_request" and payload.number):
        return
    found, own = _fields(body).keys() & SUBJECTS, OWN_SUBJECTS.get(event, set())
    if found - own or (own and not found):
        raise ValueError(f"the body is not that of a {event} event")
