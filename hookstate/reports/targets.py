"""The ways in which people name a repository or a pull request. Pure."""

import re
from typing import NamedTuple

# https://host/, git@host:, a bare host.name/, and the API's /repos/ after any of them.
_HOST = re.compile(r"(?:\w+://[^/]+/|git@[^:/]+:|[\w-]+(?:\.[\w-]+)+/)(?:(?:api/v3/)?repos/)?")
_NUMBER = r"(?P<number>[1-9][0-9]{0,17})"
_ADDRESS_PATH = re.compile(rf"(?P<name>[^/?#]+(?:/[^/?#]+)?)(?:/pulls?/{_NUMBER}\b)?")
_SHORT_FORM = re.compile(rf"(?P<name>.*?)/?(?:(?: ?#|/pulls?/){_NUMBER})?")


class Target(NamedTuple):
    name: str
    number: int | None

    @property
    def is_full_name(self) -> bool:
        return re.fullmatch(r"[\w.-]+/[\w.-]+", self.name) is not None


def parse_target(text: str) -> Target:
    """Reads `web`, `acme/web`, `acme/web#42`, and any GitHub address within a repository."""
    text = " ".join(text.split()).strip("<>\"'`")
    host = _HOST.match(text)
    found = (host and _ADDRESS_PATH.match(text, host.end())) or _SHORT_FORM.fullmatch(text)
    assert found is not None, "the short form matches any one line"
    number = int(found["number"]) if found["number"] else None
    return Target(found["name"].removesuffix(".git"), number)
