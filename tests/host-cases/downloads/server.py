"""Serves /srv/www and a few test answers on loopback: port 8000 plain, 8443 with TLS."""

import functools
import gzip
import hashlib
import json
import re
import ssl
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

ECHOED = ("authorization", "content-type", "cookie", "user-agent", "x-token", "cache-control")


def md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


class Handler(SimpleHTTPRequestHandler):
    def version_string(self) -> str:
        return "test"

    def date_time_string(self, timestamp: float | None = None) -> str:
        return super().date_time_string(timestamp or 1e9)

    def answer(self, status: int, body: bytes, *headers: tuple[str, str]) -> None:
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", str(len(body)))):
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def has_digest(self) -> bool:
        said = dict(re.findall(r'(\w+)="?([^",]*)', self.headers.get("authorization", "")))
        middle = ":".join(said.get(name, "") for name in ("nonce", "nc", "cnonce", "qop"))
        return said.get("response") == md5(f"{md5('ops:test:sesame')}:{middle}:{md5(f'GET:{self.path}')}")

    def serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        path, _, query = self.path.partition("?")
        if path == "/auth" and self.headers.get("authorization") != "Basic b3BzOnNlc2FtZQ==":
            self.answer(401, b"who?", ("WWW-Authenticate", 'Basic realm="test"'))
        elif path == "/digest" and not self.has_digest():
            self.answer(401, b"who?", ("WWW-Authenticate", 'Digest realm="test", nonce="n1", qop="auth"'))
        elif path == "/digest":
            self.answer(200, b"welcome")
        elif path in ("/echo", "/auth"):
            seen = {name: self.headers.get(name) for name in ECHOED}
            echo = {"method": self.command, "query": query, "body": body.decode(), **seen}
            self.answer(200, json.dumps(echo).encode(), ("Content-Type", "application/json"))
        elif path.startswith("/status/"):
            self.answer(int(path[8:]), b"as asked", *([("Location", unquote(query))] if query else []))
        elif path == "/named":
            self.answer(200, b"named\n", ("Content-Disposition", 'attachment; filename="../given name.txt"'))
        elif path == "/gzip":
            self.answer(200, gzip.compress(b"squeezed\n", mtime=0), ("Content-Encoding", "gzip"))
        elif path == "/cookies":
            self.answer(200, b"", ("Set-Cookie", "b=2; Path=/"), ("Set-Cookie", "a=1"), ("X-Two-Words", "x"))
        elif path == "/latin":
            self.answer(200, b"caf\xe9", ("Content-Type", "text/plain; charset=iso-8859-1"))
        else:
            super().do_GET()

    do_GET = do_POST = do_PUT = do_DELETE = do_PURGE = serve


def listen(port: int) -> ThreadingHTTPServer:
    return ThreadingHTTPServer(("127.0.0.1", port), functools.partial(Handler, directory="/srv/www"))


secure = listen(8443)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/root/server.crt", "/root/server.key")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=secure.serve_forever).start()
listen(8000).serve_forever()
