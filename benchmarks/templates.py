"""Payloads with gaps in them, so that neither Python nor wrk has to hold every body."""

import re
from collections.abc import Mapping

import msgspec

from fixtures.bodies import Json

# A number's gap loses its quotes where it stands alone.
GAP = re.compile(r'"<<#(\w+)>>"|<<#?(\w+)>>')


def text(name: str) -> str:
    return f"<<{name}>>"


def number(name: str) -> str:
    return f"<<#{name}>>"


class Template:
    def __init__(self, event: str, payload: Json) -> None:
        self.event = event
        encoded = msgspec.json.encode(payload).decode()
        self._between = GAP.split(encoded)[::3]
        self._gaps = [alone or within for alone, within in GAP.findall(encoded)]
        self.names = sorted(set(self._gaps))

    def fill(self, values: Mapping[str, str]) -> bytes:
        return "".join(self._around([values[name] for name in self._gaps])).encode()

    def line(self) -> str:
        """As play.lua reads it. JSON has no bare tab or line break."""
        places = [str(self.names.index(name) + 1) for name in self._gaps]
        return "\t".join([self.event, *self._around(places)]) + "\n"

    def _around(self, fillings: list[str]) -> list[str]:
        parts = self._between + fillings
        parts[::2], parts[1::2] = self._between, fillings
        return parts
