"""The disk cache as a store: where it is, who may write there, and what survives."""

import errno
import os
import stat
import sys

import platformdirs
import pytest

from convlens.cpu.compiler import cache

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
linux = pytest.mark.skipif(sys.platform != "linux", reason="follows the XDG rules")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CONVLENS_CACHE", str(tmp_path / "made" / "here"))
    return tmp_path / "made" / "here"


@pytest.fixture
def entry(folder):
    cache.write(b"key", b"value")
    assert cache.read(b"key") == b"value"
    (path,) = folder.iterdir()
    return path


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CONVLENS_CACHE", "")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    return tmp_path


def test_the_tests_and_their_processes_have_a_cache_of_their_own(python):
    assert "convlens-tests-" in cache.folder()
    assert python("from convlens.cpu.compiler import cache; print(cache.folder())").strip() == cache.folder()


@pytest.mark.parametrize("base", [None, "", " ", "/var/tmp/elsewhere"])
def test_the_default_folder_is_that_of_platformdirs(home, monkeypatch, base):
    if base is not None:
        monkeypatch.setenv("XDG_CACHE_HOME", base)
    assert cache.folder() == platformdirs.user_cache_dir("convlens", appauthor=False)


@linux
def test_no_default_depends_on_the_working_folder(home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert cache.folder() == str(home / ".cache" / "convlens")
    monkeypatch.setenv("HOME", "relative")
    assert cache.folder() is None


@posix
def test_a_tilde_is_the_home(home, monkeypatch):
    monkeypatch.setenv("CONVLENS_CACHE", "~/code")
    assert cache.folder() == str(home / "code")


@pytest.mark.parametrize("word", ["off", "OFF", " off "])
def test_off_keeps_nothing(home, monkeypatch, word):
    monkeypatch.setenv("CONVLENS_CACHE", word)
    monkeypatch.chdir(home)
    cache.write(b"key", b"value")
    assert cache.read(b"key") is None
    assert not list(home.iterdir())


@posix
def test_nothing_is_made_in_the_home_of_another_user(home, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: home.stat().st_uid + 1)
    cache.write(b"key", b"value")
    assert not list(home.iterdir())


@posix
def test_the_folder_and_its_entries_are_private_under_any_umask(folder):
    before = os.umask(0)
    try:
        cache.write(b"key", b"value")
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]


@posix
@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_to_is_not_used(folder, entry, mode):
    folder.chmod(mode)
    cache.write(b"other", b"value")
    assert cache.read(b"key") is None
    assert list(folder.iterdir()) == [entry]


@posix
def test_the_folder_of_another_user_is_not_used(folder, entry, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    cache.write(b"other", b"value")
    assert cache.read(b"key") is None
    assert list(folder.iterdir()) == [entry]


@posix
def test_an_entry_that_others_can_write_to_is_not_read(entry):
    entry.chmod(0o666)
    assert cache.read(b"key") is None


@posix
@pytest.mark.parametrize("kind", ["link", "pipe", "folder"])
def test_only_a_plain_file_is_an_entry(entry, tmp_path, kind):
    moved = entry.rename(tmp_path / "moved")
    {"link": lambda: entry.symlink_to(moved), "pipe": lambda: os.mkfifo(entry), "folder": entry.mkdir}[kind]()
    assert cache.read(b"key") is None
    cache.write(b"key", b"new")
    assert moved.read_bytes().endswith(b"value")
    assert list(entry.parent.iterdir()) == [entry]


def test_damage_to_any_byte_or_the_length_is_a_miss(entry):
    whole = entry.read_bytes()
    flipped = [whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in range(len(whole))]
    for damaged in [*flipped, *(whole[:n] for n in range(len(whole))), whole + b"\0", bytes(len(whole))]:
        entry.write_bytes(damaged)
        assert cache.read(b"key") is None
    cache.write(b"key", b"value")
    assert entry.read_bytes() == whole


@pytest.mark.parametrize("other", [b"ke", b"keyv", b"kez"])
def test_keys_that_meet_in_one_file_do_not_share_its_value(entry, monkeypatch, other):
    monkeypatch.setattr(cache, "_path", lambda *_: str(entry))
    assert cache.read(other) is None


@pytest.mark.parametrize("failing", ["makedirs", "open", "replace"])
@pytest.mark.parametrize("number", [errno.EROFS, errno.EACCES, errno.ENOSPC])
def test_a_write_that_fails_leaves_the_old_entry_alone(folder, entry, monkeypatch, failing, number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch:
        patch.setattr(os, failing, fail)
        cache.write(b"key", b"new")
    assert cache.read(b"key") == b"value"
    assert list(folder.iterdir()) == [entry]


@pytest.mark.parametrize(("limit", "most"), [("MOST_ENTRIES", 4), ("MOST_BYTES", 4500)])
def test_the_oldest_entries_go_and_other_files_stay(folder, entry, monkeypatch, limit, most):
    monkeypatch.setattr(cache, limit, most)
    unfinished, own = entry.rename(f"{entry}.{'0' * 16}"), folder / "0123456789abcdef.txt"
    own.write_bytes(bytes(10_000))
    os.truncate(unfinished, 1000)
    for path in (unfinished, own):
        os.utime(path, (0, 0))
    for n in range(1, 10):
        cache.write(bytes([n]), bytes(1000))
        os.utime(cache._path(str(folder), bytes([n])), (n, n))
    assert [n for n in range(1, 10) if cache.read(bytes([n]))] == [6, 7, 8, 9]
    assert own.exists()
    assert not unfinished.exists()
