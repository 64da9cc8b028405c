"""The App's own settings, such as the permissions that it asks for, with no listing."""

from reconcile.context import JobContext
from reconcile.jobs.installations import read_app
from store.facts.installations import AppRead
from store.queue.work import APP


async def read(context: JobContext) -> None:
    await context.add_facts(APP, AppRead(await read_app(context.store, context.github)))
