"""`hookstate events` and `hookstate repositories`."""

import csv
import io
import json

from fixtures.bodies import User
from fixtures.github import BUILD_PERMISSIONS

FORMULA = '=HYPERLINK("x")'


def rows(result):
    assert (result.code, result.err) == (0, "")
    return list(csv.DictReader(io.StringIO(result.out)))


async def test_they_answer_as_the_api_does(start, github):
    github.app_permissions = BUILD_PERMISSIONS | {"administration": "read"}
    with github.quietly():
        acme = github.install("acme")
        ruleset = acme.add_repository("web").add_ruleset(FORMULA)
        acme.add_repository("docs", default_branch="1.10")
    hookstate = await start()
    github.sender = User("octocat", 583231, "User")
    ruleset.edit(approvals=0)
    await github.deliver()
    await hookstate.idle()

    async def listed(*arguments):
        return json.loads((await hookstate.cli(*arguments, "--json")).out)["data"]

    address = "https://github.com/ACME/web"
    feed, types = await hookstate.events(), "ruleset.edited,protection.changed"
    assert await listed("events", "--since", "1h") == feed
    assert await listed("events", "--limit", 3) == feed[-3:]
    assert await listed("events", "--since", "2999-01-01") == []
    assert await listed("events", "--type", types, "--repo", address) == await hookstate.events(
        type=types, repository="acme/web"
    )
    assert await listed("repositories", "--status", "warn", "--status", "fail") == (
        await hookstate.every("/v1/repositories/access", status="warn,fail")
    )

    [edit] = rows(await hookstate.cli("events", "--type", "ruleset.edited", "--csv"))
    assert (edit["Actor"], edit["Change"]) == ("octocat", f"'{FORMULA}: required approvals 1 → 0")
    unprotected = "--finding", "pull_request_not_required"
    [docs] = rows(await hookstate.cli("repositories", *unprotected, "--csv"))
    assert (docs["Repository"], docs["Branch"], docs["Approvals"]) == ("acme/docs", "'1.10", "")

    told = (await hookstate.cli("explain", address)).out.splitlines()
    assert [line.split()[2] for line in told if "octocat" in line and "1 → 0" in line] == [
        "ruleset.edited",
        "protection.changed",
    ]

    for arguments, cause in {
        ("events", "--since", "recently"): "is not a time",
        ("events", "--repo", "acme/nothing"): "no repository named",
        ("repositories", "--status", "pass,ok"): "'ok' is not one of",
    }.items():
        refused = await hookstate.cli(*arguments)
        assert (refused.code > 0, refused.out, cause in refused.err) == (True, "", True)
