"""From a template to a response. Whatever a stranger named stays text."""

import re
from functools import cache
from importlib.resources import files

import jinja2
from aiohttp import web
from markupsafe import Markup, escape

from hookstate import __version__
from hookstate.page import addresses, forms
from hookstate.reports import wording
from hookstate.terminal import harmless
from store.findings import FINDING_LEVELS
from store.views import moment

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; form-action 'self'; "
        "base-uri 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a browser would also blank the Origin that `is_cross_site` reads.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_STYLESHEET = (files("hookstate.page") / "status.css").read_bytes()
_COMMAND_OR_LINK = re.compile(r"`([^`]+)`|(https?://[\w./:%-]*[\w/])", re.ASCII)


def render(
    request: web.Request, template: str, values: dict[str, object], status: int = 200
) -> web.Response:
    token = forms.token_for(request)
    shared = {"request": request, "root": addresses.root(request), "token": token}
    text = _templates().get_template(template).render(shared | values)
    response = web.Response(status=status, text=text, content_type="text/html", headers=HEADERS)
    if token and forms.TOKEN_COOKIE not in request.cookies:
        response.set_cookie(forms.TOKEN_COOKIE, token, httponly=True, samesite="Lax")
    return response


def redirect(request: web.Request, address: str) -> web.Response:
    location = addresses.root(request) + address
    return web.Response(status=303, headers=HEADERS | {"Location": location})


async def stylesheet(request: web.Request) -> web.Response:
    return web.Response(body=_STYLESHEET, content_type="text/css", headers=HEADERS)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hookstate.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_without_controls,
    )
    environment.globals |= {
        "version": __version__,
        # For the pages that are shown without a key.
        "visit": None,
        "health": None,
        "levels": FINDING_LEVELS,
        "moment": moment,
        "address": addresses.address,
        "repository_address": addresses.of_repository,
    }
    environment.filters |= {
        "ago": wording.ago,
        "counted": wording.counted,
        "duration": wording.duration,
        "some_files": wording.some_files,
        "spoken": wording.spoken,
        "advice": _advice,
        "sentence": _sentence,
        "thousands": "{:,}".format,
    }
    return environment


def _without_controls(value: object) -> object:
    """Escaping leaves the marks that reorder text, with which one name can pose as another."""
    return harmless(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _advice(fix: str) -> Markup:
    """A finding's fix, which holds no branch or ruleset name, with its commands and links."""

    def marked_up(found: re.Match[str]) -> str:
        return f"<code>{found[1]}</code>" if found[1] else f'<a href="{found[2]}">{found[2]}</a>'

    return Markup(_COMMAND_OR_LINK.sub(marked_up, str(escape(harmless(fix)))))


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."
