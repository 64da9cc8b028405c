"""POST /webhooks/github. A 2xx means that the delivery is on disk and visible."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, cast

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from gidgethub import ValidationFailure
from gidgethub.sansio import validate_event
from prometheus_client import Counter

from ingest.forms import payload_field
from ingest.interpret import arrival, interpret, sending_app
from ingest.recorder import Recorder
from ingest.salvage import Malformed
from ingest.uploads import MIB, TooLarge, Uploads
from store.errors import Unavailable
from store.vocabulary import Clock

QUEUED_BYTES = 32 * MIB

_SIGNATURE = re.compile(r"sha256=[0-9a-f]{64}")
_TOKEN = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_ANSWERS = Counter("hookstate_deliveries", "Webhook requests, by the status answered.", ["status"])
_ACCEPTED = _ANSWERS.labels(202)

log = structlog.get_logger()


Code = Literal["bad_request", "unauthorized", "payload_too_large", "store_unavailable"]


class Refusal(Exception):
    def __init__(self, code: Code, message: str) -> None:
        self.code, self.message = code, message


class Receiver:
    def __init__(
        self,
        recorder: Recorder,
        secrets: Sequence[str],
        clock: Clock,
        error_response: Callable[[Code, str], web.Response],
    ) -> None:
        if not secrets or not all(secrets):
            raise ValueError("the webhook secret may not be empty")
        self._secrets = secrets
        self._recorder, self._clock, self._error_response = recorder, clock, error_response
        self._uploads = Uploads()
        self._queued_bytes = 0

    async def handle(self, request: web.BaseRequest) -> web.Response:
        try:
            was_new = await self._receive(request)
        except Refusal as refusal:
            guid = request.headers.get("X-GitHub-Delivery", "")[:64]
            log.warning("delivery refused", delivery=guid, error=refusal.message)
            response = self._error_response(refusal.code, refusal.message)
            _ANSWERS.labels(response.status).inc()
            return response
        if was_new:
            _ACCEPTED.inc()
            return _json(202, b'{"data":{"status":"accepted"}}')
        _ANSWERS.labels(200).inc()
        return _json(200, b'{"data":{"status":"already_recorded"}}')

    async def _receive(self, request: web.BaseRequest) -> bool:
        body = await self._signed_body(request)
        guid, event = _header(request, "X-GitHub-Delivery"), _header(request, "X-GitHub-Event")
        size = len(body)
        if self._queued_bytes + size > QUEUED_BYTES:
            raise Refusal("store_unavailable", "too many deliveries are waiting for the disk")
        self._queued_bytes += size
        try:
            if request.headers.get("Content-Type", "").lower().startswith("application/x-www-form"):
                body = payload_field(body)
            received = interpret(arrival(guid, event, "webhook", self._clock()), body)
            received.app_id = received.app_id or sending_app(request.headers)
            return await self._recorder.record(received)
        except Malformed as error:
            raise Refusal("bad_request", str(error)) from None
        except Unavailable as error:
            raise Refusal("store_unavailable", str(error)) from None
        finally:
            self._queued_bytes -= size

    async def _signed_body(self, request: web.BaseRequest) -> bytes:
        # gidgethub would also take SHA-1, and raises TypeError on text that is not ASCII.
        signature = request.headers.get("X-Hub-Signature-256", "")
        if not _SIGNATURE.fullmatch(signature):
            raise Refusal("unauthorized", "X-Hub-Signature-256 is missing or malformed")
        if request.headers.get("Content-Encoding", "identity").lower() != "identity":
            raise Refusal("bad_request", "compressed bodies are not accepted")
        try:
            body = cast(bytes, await self._uploads.read(request))
        except TooLarge:
            raise Refusal("payload_too_large", "the body is over 25 MiB") from None
        except TimeoutError:
            raise Refusal("store_unavailable", "the body did not arrive in time") from None
        except ConnectionError, HttpProcessingError, web.RequestPayloadError:
            raise Refusal("bad_request", "the body was cut short") from None
        for secret in self._secrets:
            try:
                validate_event(body, signature=signature, secret=secret)
            except ValidationFailure:
                continue
            return body
        raise Refusal("unauthorized", "the signature does not match the webhook secret")


def _header(request: web.BaseRequest, name: str) -> str:
    value = request.headers.get(name, "")
    if not _TOKEN.fullmatch(value):
        raise Refusal("bad_request", f"the {name} header is missing or malformed")
    return value


def _json(status: int, body: bytes) -> web.Response:
    return web.Response(status=status, body=body, content_type="application/json")
