"""Reading request bodies within a bound on time and on memory, before anyone is trusted."""

import asyncio

from aiohttp import web

MIB = 2**20
LARGEST_BODY = 25 * MIB
UPLOADING_BYTES = 32 * MIB
# GitHub itself gives up on a delivery after this long.
UPLOAD_SECONDS = 10


class TooLarge(Exception):
    pass


class Uploads:
    """When unfinished bodies fill their share of memory, the oldest one is dropped. Slow senders
    then cost each other their place, and never keep a prompt one out."""

    def __init__(self) -> None:
        self._unfinished: dict[asyncio.Timeout, bytearray] = {}
        self._bytes = 0

    async def read(self, request: web.BaseRequest) -> bytes | bytearray:
        """Raises TooLarge, or TimeoutError for a body that was too slow or was dropped."""
        if (request.content_length or 0) > LARGEST_BODY:
            raise TooLarge
        if request.content.is_eof():
            return request.content.read_nowait()
        async with asyncio.timeout(UPLOAD_SECONDS) as deadline:
            body = self._unfinished[deadline] = bytearray()
            try:
                while chunk := await request.content.readany():
                    if len(body) + len(chunk) > LARGEST_BODY:
                        raise TooLarge
                    self._make_room(len(chunk))
                    if deadline not in self._unfinished:
                        raise TimeoutError
                    body += chunk
                    self._bytes += len(chunk)
                if deadline not in self._unfinished:
                    raise TimeoutError
            finally:
                self._bytes -= len(self._unfinished.pop(deadline, b""))
        return body

    def _make_room(self, size: int) -> None:
        while self._bytes + size > UPLOADING_BYTES:
            oldest = next(iter(self._unfinished))
            dropped = self._unfinished.pop(oldest)
            self._bytes -= len(dropped)
            dropped.clear()
            if not oldest.expired():
                oldest.reschedule(0)
