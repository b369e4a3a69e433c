"""Serves an encoder as an OpenAI-compatible /v1/embeddings endpoint."""

import base64
import hmac
import json
import logging
import socket
import struct
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from gpucast_encoder.model import Encoder, Reading

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 32 << 20
MAX_INPUTS = 256
# A request that would wait longer for the model is turned away, since its client has probably given up.
MAX_WAIT_S = 30


class RefusalError(Exception):
    """An answer other than 200."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Server(ThreadingHTTPServer):
    """Runs the model for one request at a time. With a key, requests must bear it."""

    def __init__(self, host: str, port: int, encoder: Encoder, key: str | None = None) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.encoder, self.key, self.turn = encoder, key, threading.Lock()

    def embeddings(self, request: object) -> dict[str, object]:
        """Answers a request, whichever model it names. `trained_until` and the peaks are additions to OpenAI's form."""
        scripts, as_base64 = _parse(request)
        if not self.turn.acquire(timeout=MAX_WAIT_S):
            raise RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, "the model is busy")
        try:
            readings = self.encoder.read(scripts)
        finally:
            self.turn.release()
        tokens = sum(reading.tokens for reading in readings)
        answer: dict[str, object] = {
            "object": "list",
            "model": self.encoder.name,
            "data": [_item(index, reading, as_base64) for index, reading in enumerate(readings)],
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }
        if self.encoder.card:
            answer["trained_until"] = self.encoder.card.trained_until
        return answer


def _parse(request: object) -> tuple[list[str], bool]:
    fields = request if isinstance(request, dict) else {}
    given, form = fields.get("input"), fields.get("encoding_format") or "float"
    scripts = [given] if isinstance(given, str) else given
    if not (isinstance(scripts, list) and 0 < len(scripts) <= MAX_INPUTS and all(isinstance(s, str) for s in scripts)):
        raise RefusalError(HTTPStatus.BAD_REQUEST, f"input must be a string, or a list of 1 to {MAX_INPUTS} strings")
    if form not in ("float", "base64"):
        raise RefusalError(HTTPStatus.BAD_REQUEST, "encoding_format must be float or base64")
    return scripts, form == "base64"


def _item(index: int, reading: Reading, as_base64: bool) -> dict[str, object]:
    vector: list[float] | str = reading.vector
    if as_base64:
        vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
    peaks = {f"{resource}_bytes": size for resource, size in reading.peak_bytes.items()}
    return {"object": "embedding", "index": index, "embedding": vector, **peaks}


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def do_GET(self) -> None:
        if self.path == "/health":
            self._send(HTTPStatus.OK, {"status": "ok", "model": self.server.encoder.name})
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "there are POST /v1/embeddings and GET /health")

    def do_POST(self) -> None:
        try:
            answer = self.server.embeddings(self._request())
        except RefusalError as refusal:
            self._refuse(refusal.status, str(refusal))
        except (RuntimeError, ValueError):
            log.exception("the model failed")
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "the model failed; see the server's log")
        else:
            self._send(HTTPStatus.OK, answer)

    def _request(self) -> object:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            raise RefusalError(HTTPStatus.LENGTH_REQUIRED, "Content-Length is missing")
        if int(length) > MAX_BODY_BYTES:
            raise RefusalError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the body is over {MAX_BODY_BYTES >> 20} MiB")
        # Hanging up on an unread body would hide the reason from the client.
        body = self.rfile.read(int(length))
        given, key = self.headers.get("Authorization", ""), self.server.key
        if key and not hmac.compare_digest(given.encode(), f"Bearer {key}".encode()):
            raise RefusalError(HTTPStatus.UNAUTHORIZED, "the API key is missing or wrong")
        if self.path != "/v1/embeddings":
            raise RefusalError(HTTPStatus.NOT_FOUND, "the endpoint is /v1/embeddings")
        try:
            return json.loads(body)
        except ValueError:
            raise RefusalError(HTTPStatus.BAD_REQUEST, "the body is not JSON") from None

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, {"error": {"message": message, "code": status.value}})

    def _send(self, status: HTTPStatus, answer: object) -> None:
        body = json.dumps(answer).encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            log.warning("a client gave up before its answer was ready")

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Logs nothing: the worker counts requests and reports failures."""
