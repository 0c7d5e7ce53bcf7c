"""A TLS and SASL front for a broker that has neither. Nothing but ApiVersions passes until the login is right."""

import asyncio
import base64
import hashlib
import hmac
import struct
import threading
from contextlib import contextmanager, suppress

_API_VERSIONS, _HANDSHAKE, _AUTHENTICATE = 18, 17, 36
_AUTHENTICATION_FAILED = 58
_SALT, _ITERATIONS = b"sea salt", 4096


class Front:
    """Set `context` (or None), `mechanism` (or None), `login` and `accepts` before clients connect."""

    def __init__(self, broker_port):
        self.broker_port, self.context, self.mechanism, self.login = broker_port, None, None, None
        self.accepts = lambda token, extensions: False

    @contextmanager
    def listening(self, port):
        ready, running = threading.Event(), []

        async def serve():
            async with await asyncio.start_server(self._serve, "127.0.0.1", port):
                running.extend([asyncio.get_running_loop(), asyncio.Event()])
                ready.set()
                await running[1].wait()

        threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
        assert ready.wait(10)
        try:
            yield self
        finally:
            running[0].call_soon_threadsafe(running[1].set)

    async def _serve(self, reader, writer):
        with suppress(OSError, EOFError, asyncio.CancelledError):
            if self.context:
                await writer.start_tls(self.context)
            answers, requests = await asyncio.open_connection("127.0.0.1", self.broker_port)
            try:
                if not self.mechanism or await self._log_in(reader, writer, answers, requests):
                    await asyncio.gather(_pipe(reader, requests), _pipe(answers, writer))
            finally:
                requests.close()
        writer.close()

    async def _log_in(self, reader, writer, answers, requests):
        exchange = {"PLAIN": self._plain, "OAUTHBEARER": self._bearer}.get(self.mechanism, self._scram)()
        next(exchange)
        while True:
            request = await read_frame(reader)
            api, version, number, client_bytes = struct.unpack_from(">hhih", request)
            body, verdict = request[10 + max(client_bytes, 0) :], None
            if api == _API_VERSIONS:
                requests.write(sized(request))
                writer.write(sized(await read_frame(answers)))
                continue
            if api == _HANDSHAKE:
                name = self.mechanism.encode()
                answer = struct.pack(">hih", 0 if body[2:] == name else 33, 1, len(name)) + name
            elif api == _AUTHENTICATE and version < 2:
                verdict, reply = exchange.send(body[4:].decode())
                error = (_AUTHENTICATION_FAILED, b"wrong login") if verdict is False else (0, b"")
                answer = struct.pack(">hh", error[0], len(error[1])) + error[1] + sized(reply) + bytes(8 * version)
            else:
                return False
            writer.write(sized(struct.pack(">i", number) + answer))
            if verdict is not None:
                return verdict

    def _plain(self):
        message = yield
        yield tuple(message.split("\0")[1:]) == self.login, b""

    def _bearer(self):
        message = yield
        pairs = dict(pair.split("=", 1) for pair in message.split("\1")[1:] if pair)
        yield self.accepts(pairs.pop("auth").removeprefix("Bearer "), pairs), b""

    def _scram(self):
        """RFC 5802."""
        digest = "sha" + self.mechanism[-3:]
        first = (yield).split(",", 2)[2]
        name, nonce = (part[2:] for part in first.split(",")[:2])
        challenge = f"r={nonce}server,s={base64.b64encode(_SALT).decode()},i={_ITERATIONS}"
        final, _, proof = (yield None, challenge.encode()).rpartition(",p=")
        salted = hashlib.pbkdf2_hmac(digest, self.login[1].encode(), _SALT, _ITERATIONS)
        said, key = f"{first},{challenge},{final}".encode(), hmac.digest(salted, b"Client Key", digest)
        signature = hmac.digest(hashlib.new(digest, key).digest(), said, digest)
        right = name == self.login[0] and base64.b64decode(proof) == bytes(map(int.__xor__, key, signature))
        yield right, b"v=" + base64.b64encode(hmac.digest(hmac.digest(salted, b"Server Key", digest), said, digest))


def sized(data):
    return struct.pack(">i", len(data)) + data


async def read_frame(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


async def _pipe(reader, writer):
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()
