"""What people type or paste to name a repository or a pull request."""

import pytest

from hookstate.reports.targets import parse_target


@pytest.mark.parametrize(
    ("text", "name", "number"),
    [
        ("web", "web", None),
        ("next.js", "next.js", None),
        ("web#250", "web", 250),
        (" 'acme/web'\n", "acme/web", None),
        ("acme/web/", "acme/web", None),
        ("acme/web #250", "acme/web", 250),
        ("acme/web/pull/250", "acme/web", 250),
        ("github.com/acme", "acme", None),
        ("<https://github.com/acme/web.git>", "acme/web", None),
        ("git@github.com:acme/web.git", "acme/web", None),
        ("https://github.com/acme/web?tab=readme#250", "acme/web", None),
        ("https://github.com/acme/web/blob/main/pull/3", "acme/web", None),
        ("https://github.com/acme/web/pull/250/files#diff-1", "acme/web", 250),
        ("https://git.example.com:8443/acme/web/pull/250?w=1", "acme/web", 250),
        ("https://api.github.com/repos/acme/web/pulls/250", "acme/web", 250),
        ("acme/web#" + "9" * 19, "acme/web#" + "9" * 19, None),
        ("", "", None),
    ],
)
def test_parse_target(text, name, number):
    assert parse_target(text) == (name, number)
