"""An HTTPS proxy that forwards nothing: it answers a token refresh with ACCESS_TOKEN, and anything else with 404.

    oauth_proxy.py PEM_FILE PORT_FILE ACCESS_TOKEN
"""
import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PEM_FILE, PORT_FILE, ACCESS_TOKEN = sys.argv[1:]
TLS_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
TLS_CONTEXT.load_cert_chain(PEM_FILE)


class Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self) -> None:
        self.send_response(200)
        self.end_headers()
        with TLS_CONTEXT.wrap_socket(self.connection, server_side=True) as connection:
            Handler(connection, self.client_address, self.server)

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        tokens = {"access_token": ACCESS_TOKEN, "refresh_token": "next", "expires_in": 28800, "scope": "user:inference"}
        body = json.dumps(tokens).encode()
        self.send_response(200 if self.path.endswith("/oauth/token") else 404)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
Path(PORT_FILE).write_text(str(server.server_port))
server.serve_forever()
