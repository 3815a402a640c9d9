"""Only the holder of the printed address gets at the user's photo and model."""

import errno
import os
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
import pytest
from http_requests import cookie_from, request
from page_driving import visit

from benchmarks.browser import serving, settle
from convlens.web.secret import user_secret
from convlens.web.views import QUERIES

posix = pytest.mark.skipif(os.name != "posix", reason="needs owners and permission bits")
ROUTES = [*(f"/api/ask/{name}" for name in QUERIES), "/api/upload/picture", "/api/upload/model", "/api/download"]
OLD_BOOKMARK = "#kernel=gaussian:sigma%3D2&padding=same&fill=0.25"


@pytest.fixture
def move_home(monkeypatch):
    """Gives the user another folder, and returns the secret's path in it."""

    def move(home):
        for name in ("XDG_STATE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
            monkeypatch.setenv(name, str(home))
        return home / "convlens/explorer-secret"

    return move


@pytest.fixture
def file(move_home, tmp_path):
    return move_home(tmp_path / "home")


@pytest.fixture
def new_page(chromium):
    """A page of a browser that has no cookie."""
    with chromium.new_context() as context:
        yield context.new_page()


def token_of(printed):
    return urlsplit(printed).query.removeprefix("token=")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def assert_shows_the_bookmark(page):
    assert [page.input_value(each) for each in ("#sigma-text", "#padding", "#fill")] == ["2", "same", "0.25"]
    assert page.is_visible(".map canvas")


def test_every_route_with_data_needs_the_cookie(printed):
    name, _, token = cookie_from(printed).partition("=")
    for cookie in ("", f"{name}=", f"{name}={token[:-1]}", f"{name}={token}0", f"{name}=é", f"other={token}"):
        for path in (*ROUTES, "/%61pi/ask/photo"):
            assert request(printed, path, b"", {"Cookie": cookie})[0].status == 403, (cookie, path)
    among_others = f'a="; b={{"c": 1}}; {name}={token}; convlens-0=0'
    assert request(printed, "/api/ask/photo", "{}", {"Cookie": among_others})[0].status == 200


def test_only_the_right_token_gets_the_cookie(printed):
    for wrong in ("", "0" * 48, "%C3%A9", "%ff", token_of(printed)[:-1]):
        response, _ = request(printed, f"/?token={wrong}")
        assert (response.getheader("location"), response.getheader("set-cookie")) == ("/", None)
    response, _ = request(printed, f"/?token={token_of(printed)}")
    attributes = set(response.getheader("set-cookie").lower().split("; ")[1:])
    assert attributes == {"httponly", "samesite=strict", "path=/api/", "max-age=31536000"}


def test_the_printed_address_keeps_its_settings_and_loses_its_secret(new_page, printed, address):
    visit(new_page, printed + OLD_BOOKMARK)
    assert_shows_the_bookmark(new_page)
    assert new_page.url == address + OLD_BOOKMARK
    assert token_of(printed) not in new_page.content() + new_page.evaluate("document.cookie + document.referrer")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_bookmark_says_what_to_do_and_then_opens_whole(new_page, printed, address, host):
    address = address.replace("127.0.0.1", host)
    new_page.goto(address + OLD_BOOKMARK)
    assert f"open {address}?token=" in new_page.wait_for_selector("#notice").inner_text()
    visit(new_page.context.new_page(), f"{address}?token={token_of(printed)}")
    new_page.reload()
    settle(new_page)
    assert_shows_the_bookmark(new_page)


def test_a_bookmark_outlasts_a_restart_and_a_visit_to_another_users_server(new_page, printed, photo, file):
    with serving(photo) as (first, _):
        visit(new_page, first)
    assert token_of(first) == file.read_text() != token_of(printed)
    visit(new_page, printed)
    with serving(photo) as (second, _):
        visit(new_page, second.partition("?")[0] + OLD_BOOKMARK)
        assert_shows_the_bookmark(new_page)


def test_the_redirect_file_leads_to_the_page(new_page, lenet_file, tmp_path):
    with serving("--model", lenet_file, env=os.environ | {"TMPDIR": str(tmp_path)}) as (printed, _):
        (redirect,) = tmp_path.glob("convlens-*/open.html")
        assert os.name != "posix" or (mode(redirect.parent), mode(redirect)) == (0o700, 0o600)
        new_page.goto(redirect.as_uri(), wait_until="commit")
        new_page.wait_for_selector("#answer")
        assert new_page.url == printed.replace(f"?token={token_of(printed)}", "")


def test_servers_that_start_together_share_one_secret(file, monkeypatch):
    all_found_none, link = threading.Barrier(4, timeout=60), os.link
    monkeypatch.setattr(os, "link", lambda *paths: (all_found_none.wait(), link(*paths)))
    with ThreadPoolExecutor(4) as pool:
        (secret,) = set(pool.map(lambda _: user_secret(), range(4)))
    assert (secret.token, secret.is_kept, list(file.parent.iterdir())) == (file.read_text(), True, [file])


@pytest.mark.parametrize("content", [b"", b"abc", b"\xff" * 48])
def test_a_damaged_secret_is_replaced(file, content):
    user_secret()
    file.write_bytes(content)
    assert user_secret().token == file.read_text()
    assert len(file.read_text()) == 48


@posix
@pytest.mark.parametrize("loose", [0o640, 0o604, 0o602])
def test_a_secret_that_others_could_reach_is_replaced(file, loose):
    old = user_secret()
    assert (mode(file.parent), mode(file)) == (0o700, 0o600)
    file.parent.chmod(0o777)
    file.chmod(loose)
    assert old.token != user_secret().token == file.read_text()
    assert (mode(file.parent), mode(file)) == (0o700, 0o600)


@posix
def test_another_accounts_folder_is_neither_trusted_nor_changed(file, monkeypatch):
    theirs = user_secret()
    monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + 1)
    assert user_secret().token != theirs.token == file.read_text()


@posix
def test_a_disk_without_permissions_keeps_no_secret(file, monkeypatch):
    file.parent.mkdir(parents=True)
    file.parent.chmod(0o755)
    monkeypatch.setattr(Path, "chmod", lambda *_: None)
    assert not user_secret().is_kept
    assert not file.exists()


@pytest.mark.parametrize("error", [OSError(errno.EROFS, "read-only"), RuntimeError("no home")])
def test_without_a_folder_each_run_has_its_own_secret(monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(platformdirs, "user_state_path", fail)
    assert user_secret().token != user_secret().token


def test_a_home_that_cannot_be_written_still_serves_and_says_so(move_home, photo):
    move_home(photo)  # no folder can be made in a file, even by root
    with serving(photo, stderr=subprocess.PIPE) as (printed, server):
        assert "lasts one run" in server.stderr.readline()
        assert "max-age" not in request(printed, f"/?token={token_of(printed)}")[0].getheader("set-cookie").lower()
        assert request(printed, "/api/ask/photo", "{}")[0].status == 403
        assert request(printed, "/api/ask/photo", "{}", {"Cookie": cookie_from(printed)})[0].status == 200
