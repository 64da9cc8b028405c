"""Factories as gateways see them."""

from store.views import View


class FactoryView(View):
    name: str
    links: list[str]
    resolve_conflicts: bool
