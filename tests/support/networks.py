"""What may stand between hookstate and GitHub. All of it listens on loopback."""

import asyncio
import base64
import socket
import ssl
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import aiohttp
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from yarl import URL

PASSED_BACK = ("Content-Type", "Date", "ETag", "Link", "Location")


@asynccontextmanager
async def network(github):
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(aiohttp.ClientSession())
        yield Network(github, stack, session)


class Network:
    def __init__(self, github, stack, session):
        self._github, self._stack, self._session = github, stack, session

    async def server(self, handler, tls=None):
        """The address of a server that answers everything with this handler."""
        server = RawTestServer(handler)
        await server.start_server(ssl=tls)
        self._stack.push_async_callback(server.close)
        return str(server.make_url(""))

    async def answering(self, **response):
        async def answer(_):
            return web.Response(**response)

        return await self.server(answer)

    def dead_end(self):
        """An address that is ours, and takes no connection."""
        bound = self._stack.enter_context(socket.socket())
        bound.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{bound.getsockname()[1]}"

    async def reverse_proxy(self, prefix="", tls=None):
        """GitHub sees its own host, so that is the one in its links and redirects."""

        async def forward(request):
            url = URL(self._github.url + request.raw_path.removeprefix(prefix), encoded=True)
            headers = {n: v for n, v in request.headers.items() if n != "Host"} | {"Via": "proxy"}
            options = {"headers": headers, "data": await request.read(), "allow_redirects": False}
            async with self._session.request(request.method, url, **options) as answer:
                kept = {n: answer.headers[n] for n in PASSED_BACK if n in answer.headers}
                return web.Response(status=answer.status, body=await answer.read(), headers=kept)

        return await self.server(forward, tls) + prefix

    async def forward_proxy(self, to, login=None):
        """Whatever host is asked for, it connects to the address `to`. With none it refuses."""
        wanted = base64.b64encode(login.encode()) if login else b""

        async def serve(reader, writer):
            head = await reader.readuntil(b"\r\n\r\n")
            if wanted not in head or to is None:
                writer.write(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % (407 if to else 403))
                writer.close()
                return
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", URL(to).port)
            if head.startswith(b"CONNECT"):
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                far_writer.write(head)
            await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))

        server = await asyncio.start_server(serve, "127.0.0.1")
        self._stack.callback(server.close)
        return f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def _pipe(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(2**16):
            writer.write(data)
    writer.close()


def home_made_ca():
    """With no key usage, as `openssl req -x509` makes one. RFC 5280 asks for it; curl does not."""
    proper = trustme.CA()
    key = load_pem_private_key(proper.private_key_pem.bytes(), None)
    model = x509.load_pem_x509_certificate(proper.cert_pem.bytes())
    certificate = x509.CertificateBuilder(
        model.issuer,
        model.subject,
        key.public_key(),
        model.serial_number,
        model.not_valid_before_utc,
        model.not_valid_after_utc,
        [each for each in model.extensions if not isinstance(each.value, x509.KeyUsage)],
    ).sign(key, SHA256())
    return trustme.CA.from_pem(
        certificate.public_bytes(Encoding.PEM), proper.private_key_pem.bytes()
    )


class PrivateCA:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._ca, self.file = home_made_ca(), folder / "ca.pem"
        self._ca.cert_pem.write_to_path(self.file)

    def tls(self, host="127.0.0.1", **validity):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(host, **validity).configure_cert(context)
        return context
