import base64
import json
import math
import struct
import threading
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import pytest

from gpucast_encoder import cli, model
from gpucast_encoder.server import Server


@pytest.fixture(scope="module")
def server(trained: Path) -> Iterator[Server]:
    with Server("127.0.0.1", 0, model.load(str(trained), 1, "cpu"), key="key") as started:
        threading.Thread(target=started.serve_forever, args=(0.01,)).start()
        yield started
        started.shutdown()


def post(server: Server, body: object, key: str = "key", path: str = "/v1/embeddings") -> tuple[int, dict[str, Any]]:
    with closing(HTTPConnection("127.0.0.1", server.server_port)) as connection:
        data = body if isinstance(body, bytes) else json.dumps(body)
        connection.request("POST", path, data, {"Authorization": f"Bearer {key}"})
        response = connection.getresponse()
        return response.status, json.load(response)


def test_an_answer_has_openais_form_with_peaks_and_the_cut_off(server: Server) -> None:
    status, answer = post(server, {"model": "any", "input": ["train --size large --seed 1", "train --size small"]})
    assert (status, answer["trained_until"], answer["usage"]["total_tokens"]) == (200, "2026-03-05T03:30:01Z", 12)
    large, small = answer["data"]
    assert (large["index"], small["index"]) == (0, 1)
    assert large["vram_bytes"] > 4 * small["vram_bytes"]
    assert math.hypot(*small["embedding"]) == pytest.approx(1)

    _, answer = post(server, {"input": "train --size small", "encoding_format": "base64"})
    unpacked = struct.unpack("<32f", base64.b64decode(answer["data"][0]["embedding"]))
    assert unpacked == pytest.approx(small["embedding"], abs=1e-5)


def test_bad_requests_are_refused_with_a_reason(server: Server) -> None:
    for (status, answer), wanted, reason in [
        (post(server, {"input": "a"}, key="other"), 401, "API key"),
        (post(server, {"input": "a"}, path="/embeddings"), 404, "/v1/embeddings"),
        (post(server, b"{"), 400, "not JSON"),
        (post(server, {"input": []}), 400, "1 to 256 strings"),
        (post(server, {"input": [1]}), 400, "1 to 256 strings"),
        (post(server, {"input": "a", "encoding_format": "hex"}), 400, "float or base64"),
    ]:
        assert status == wanted
        assert reason in answer["error"]["message"]


def test_a_port_in_use_is_named(server: Server, trained: Path) -> None:
    with pytest.raises(SystemExit, match=r"--listen 127\.0\.0\.1:\d+: Address already in use"):
        cli.main(["serve", str(trained), "--listen", f"127.0.0.1:{server.server_port}"])


def test_an_empty_key_file_does_not_leave_the_server_open(tmp_path: Path) -> None:
    (tmp_path / "key").write_text("\n")
    with pytest.raises(SystemExit, match="must hold the key"):
        cli.main(["serve", str(tmp_path), "--key-file", str(tmp_path / "key")])
