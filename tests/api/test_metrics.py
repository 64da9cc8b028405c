"""/metrics, and the example alerts that rest on it."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fixtures.github import faults
from tests.support.harness import eventually

ALERTS = Path(__file__).parents[2] / "deploy/alerts.yml"


async def scrape(hookstate):
    """From each sample's name and label values to its value."""
    answer = await hookstate.get("/metrics")
    assert answer.status == 200
    return {
        (sample.name.removeprefix("hookstate_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(answer.body)
        for sample in family.samples
    }


async def test_the_gauges_follow_the_store_and_name_no_tenant(hookstate, github, repo):
    assert (await scrape(hookstate))["health", "healthy"] == 1
    tenant = await hookstate.tenant("initech", "acme")
    repo.open_pull(conflicting=True)
    await github.deliver()
    await eventually(hookstate.triggers)
    await hookstate.send("pull_request", {"action": "opened"})
    github.fail(faults.SERVER_ERROR, "/app", times=100)
    await hookstate.reconcile("installations")

    samples = await scrape(hookstate)

    assert (samples["health", "healthy"], samples["health", "degraded"]) == (0, 1)
    assert samples["dependency_healthy", "installations"] == 0
    assert samples["queue_depth", "app"] == samples["failing_reads", "app"] == 1
    assert samples["queue_depth", "protection"] == 0
    assert samples[("live_triggers",)] == samples[("failed_deliveries",)] == 1
    assert samples["sweep_success_timestamp_seconds", "protection"] > 0
    assert 0.9 < samples["github_quota_lowest_ratio", "graphql"] < 1
    assert not re.search(f"acme|initech|{repo.installation.id}", repr(list(samples)))
    assert (await tenant.get("/metrics")).refusal == (403, "forbidden")


async def test_each_metric_and_label_that_an_alert_names_exists(hookstate):
    exposed = (await hookstate.get("/metrics")).body
    named = re.findall(
        r'(hookstate_\w+)(?:\{((?:finding|kind|dependency)="\w+"|\w+=))?', ALERTS.read_text()
    )

    assert len(named) > 10
    for metric, label in named:
        sample = rf"^{metric}\{{.*\b{label}" if label else rf"^{metric}\b"
        assert re.search(sample, exposed, re.MULTILINE), sample


@pytest.mark.sqlite
async def test_a_known_scraper_is_answered_while_the_store_is_down(hookstate):
    await scrape(hookstate)
    with closing(sqlite3.connect(hookstate.service.settings.sqlite_path)) as database:
        for table in ("keys", "jobs"):
            database.execute(f"ALTER TABLE {table} RENAME TO lost_{table}")
    assert (await scrape(hookstate))["health", "unhealthy"] == 1

    async def keys_cannot_be_checked():
        return (await hookstate.get("/v1/installations")).status == 500

    await eventually(keys_cannot_be_checked)
    assert (await scrape(hookstate))["dependency_healthy", "store"] == 0
    assert (await hookstate.with_key("hsk_stranger").get("/metrics")).status == 500


async def test_findings_are_counted_and_only_a_loss_of_protection_is_one(start, github, repo):
    with github.quietly():
        ruleset, other = repo.add_ruleset(), repo.installation.add_repository("never-protected")
        github.install("labs", {"metadata": "read"}).add_repository("api").add_ruleset()
    hookstate = await start()

    async def unprotected_and_lost():
        await hookstate.reconcile("protection")
        samples = await scrape(hookstate)
        unprotected = samples["repositories_by_finding", "pull_request_not_required"]
        return unprotected, samples[("protections_lost",)]

    assert await unprotected_and_lost() == (1, 0)
    ruleset.edit(enforcement="disabled")
    other.add_ruleset()
    assert await unprotected_and_lost() == (1, 1)
    repo.add_ruleset()
    assert await unprotected_and_lost() == (0, 0)

    fresh = repo.installation.add_repository("fresh", empty=True)
    await github.deliver()
    assert await unprotected_and_lost() == (0, 0)
    fresh.push()
    assert await unprotected_and_lost() == (1, 0), "it never had protection to lose"
    fresh.set_default_branch("trunk")
    assert await unprotected_and_lost() == (1, 0)
    fresh.protect()
    assert await unprotected_and_lost() == (0, 0)
    fresh.unprotect()
    assert await unprotected_and_lost() == (1, 1)
    fresh.archive()
    await github.deliver()
    assert await unprotected_and_lost() == (0, 0)
    fresh.delete()

    repo.installation.suspend()
    await github.deliver()
    samples = await scrape(hookstate)
    assert samples["repositories_by_finding", "permission_pending"] == 1
    assert samples["repositories_by_finding", "installation_suspended"] == 2
