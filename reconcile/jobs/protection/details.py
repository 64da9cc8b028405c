"""Unused: the protection job reads these itself."""

from reconcile.context import JobContext


async def read_bypass(context: JobContext) -> None:
    pass


read_environments = read_bypass
