import io
import json
import os
import shutil
import signal
import socket
import subprocess
import urllib.request
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pytest

from benchmarks.browser import serving
from convlens import extras


def test_a_missing_picture(shell):
    assert shell.refused("serve none.png --no-browser") == "convlens: none.png: No such file or directory"


def test_a_missing_or_unfit_model(shell):
    assert shell.refused("serve --model none --no-browser") == "convlens: none: No such file or directory"
    Path("m.txt").write_text("hello")
    assert "m.txt: not a .safetensors" in shell.refused("serve --model m.txt --no-browser")


def test_a_trained_model_opens_in_its_view_and_its_file_outlasts_any_uploads(tmp_path):
    pytest.importorskip("autograd")
    path = Path(shutil.copy(Path(__file__).parents[1] / "models/lenet5-v1.safetensors", tmp_path))
    with serving("--model", path) as (address, _):
        address, _, settings = address.partition("#")
        settings, direct = dict(parse_qsl(settings)), urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert settings["view"] == "network"
        for name in "abc":
            direct.open(f"{address}api/upload/model?name={name}", path.read_bytes()).close()
        for question, words in (("network", '"parameters": 60000'), ("recipe", f"{path}:C1.weight")):
            with direct.open(f"{address}api/ask/{question}", json.dumps(settings).encode()) as answer:
                assert words.encode() in answer.read()
    assert path.exists()


def test_a_port_that_is_taken(shell):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: address already in use" in shell.refused(f"serve --no-browser --port {port}")


def test_without_the_extra(shell, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    assert "pip install 'convlens[web]'" in shell.refused("serve")


@pytest.mark.parametrize(("option", "expected"), [("", ["http://127.0.0.1:1/"]), ("--no-browser", [])])
def test_the_browser_is_opened_unless_declined(shell, monkeypatch, option, expected):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    monkeypatch.setattr("convlens.web.server.serve_page", lambda *given: given[-1]("http://127.0.0.1:1/"))
    assert "http://127.0.0.1:1/" in shell.ok(f"serve {option}")
    assert opened == expected


def test_it_listens_on_loopback_alone(shell, monkeypatch):
    bound = []
    monkeypatch.setattr("uvicorn.Server.run", lambda self, sockets: bound.extend(s.getsockname()[0] for s in sockets))
    shell.ok("serve --no-browser --port 0")
    assert bound == ["127.0.0.1"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_it_stops_quietly_and_leaves_no_upload_behind(tmp_path, name):
    number, model = getattr(signal, name), io.BytesIO()
    np.savez(model, w=np.eye(3))
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}, "stderr": subprocess.PIPE}
    with serving(**options, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as (address, server):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"{address}api/upload/model", model.getvalue()).close()
        assert list(tmp_path.rglob("upload"))
        server.send_signal(number)
        assert server.communicate(timeout=30) == ("", "")
    assert not list(tmp_path.glob("convlens-*"))
