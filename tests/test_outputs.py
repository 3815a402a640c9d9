import errno
import os
import stat

import pytest

from convlens import outputs
from convlens.outputs import remove_abandoned, replacing, replacing_folder


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    return path


def write(path, then=None):
    with replacing(path) as temporary:
        temporary.write_text("new")
        if then:
            raise then


def test_the_old_file_stays_until_the_block_ends(old):
    with replacing(old) as temporary:
        temporary.write_text("new")
        assert (temporary.parent, temporary.suffix, old.read_text()) == (old.parent, ".txt", "old")
    assert old.read_text() == "new"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("error", [ValueError("no"), KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_an_error_leaves_nothing_but_the_old_file(old, error):
    with pytest.raises(type(error)):
        write(old, error)
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_a_failure_to_write_names_the_output(old):
    with pytest.raises(OSError, match="cannot be written: full") as raised:
        write(old, OSError(errno.ENOSPC, "full"))
    assert raised.value.filename == str(old)


def test_an_error_about_another_file_keeps_its_name(old):
    with pytest.raises(FileNotFoundError, match=r"input\.png"):
        write(old, OSError(errno.ENOENT, "missing", "input.png"))


def test_a_missing_folder_and_a_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="its folder does not exist"):
        write(tmp_path / "none" / "out.txt")
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        write(tmp_path)


def test_a_folder_that_appears_during_the_work_is_checked_too(tmp_path):
    def refuse(folder):
        raise OSError(errno.EEXIST, "it is not ours")

    with pytest.raises(FileExistsError, match="not ours"), replacing_folder(tmp_path / "out", refuse):
        (tmp_path / "out").mkdir()
    assert os.listdir(tmp_path) == ["out"]


def test_the_longest_name_works(tmp_path):
    path = tmp_path / ("n" * 251 + ".txt")
    write(path)
    assert path.read_text() == "new"


@pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and permission bits")
class TestOnPosix:
    def test_permissions_are_kept_and_a_new_file_gets_the_usual_ones(self, old):
        usual = old.stat().st_mode
        old.chmod(0o640)
        write(old)
        write(old.with_name("new.txt"))
        assert stat.S_IMODE(old.stat().st_mode) == 0o640
        assert old.with_name("new.txt").stat().st_mode == usual

    def test_a_link_is_written_through(self, old):
        link = old.with_name("link.txt")
        link.symlink_to(old)
        write(link)
        assert link.is_symlink()
        assert old.read_text() == "new"

    def test_a_pipe_is_not_replaced(self, tmp_path):
        os.mkfifo(tmp_path / "pipe")
        with pytest.raises(OSError, match="not a regular file"):
            write(tmp_path / "pipe")

    def test_a_read_only_file_is_not_replaced(self, old):
        old.chmod(0o444)
        if os.access(old, os.W_OK):
            pytest.skip("this user may write any file")
        with pytest.raises(PermissionError, match="read-only"):
            write(old)


@pytest.mark.parametrize("moment", ["_locked", "_exchange"])
def test_a_job_that_starts_meanwhile_leaves_a_living_jobs_folder(tmp_path, monkeypatch, moment):
    target, step = tmp_path / "out", getattr(outputs, moment)
    target.mkdir()

    def after_another_start(*given):
        monkeypatch.setattr(outputs, moment, step)
        remove_abandoned(target)
        return step(*given)

    monkeypatch.setattr(outputs, moment, after_another_start)
    with replacing_folder(target, lambda old: None) as temporary:
        (temporary / "chunk").write_text("new")
    assert ((target / "chunk").read_text(), os.listdir(tmp_path)) == ("new", ["out"])


def test_a_job_that_starts_meanwhile_leaves_a_finished_file(old, monkeypatch):
    replace = os.replace
    monkeypatch.setattr(type(old), "replace", lambda *names: (remove_abandoned(old), replace(*names)))
    write(old)
    assert old.read_text() == "new"
