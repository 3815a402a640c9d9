import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from shell import Shell

import convlens as cl
from convlens.cpu import dispatch
from convlens.cpu.compiler import jit
from convlens.ops import call

# Set before anything compiles, and inherited by every process that a test starts.
CACHE = tempfile.TemporaryDirectory(prefix="convlens-tests-")
os.environ["CONVLENS_CACHE"] = CACHE.name

# The host also runs ARM's tile shapes, as 32 narrow registers; the compiler spills those it lacks.
MACHINES = list(dict.fromkeys([*jit.machines(), jit.machines()[-1]._replace(registers=32)]))


def pytest_unconfigure():
    CACHE.cleanup()


@pytest.fixture(scope="session", autouse=True)
def _own_user_folder(tmp_path_factory):
    """Keeps the tests, and the servers that they start, out of the real user's folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_STATE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
            patch.setenv(name, str(tmp_path_factory.mktemp("user")))
        yield


@pytest.fixture
def fresh_plans():
    """No plan is kept from before the test, or after it."""
    call.forget()
    yield
    call.forget()


@pytest.fixture
def use_machine(monkeypatch, fresh_plans):
    def use(machine):
        monkeypatch.setattr(dispatch, "host", lambda: machine)
        call.forget()

    return use


@pytest.fixture(params=MACHINES, ids=lambda machine: f"{machine.registers}x{8 * machine.vector_bytes}bit")
def machine(request, use_machine):
    """Each vector width that the host can run."""
    use_machine(request.param)
    return request.param


@pytest.fixture
def modules(monkeypatch, fresh_plans):
    """Every module that gets compiled from here on, with nothing kept in memory or on disk."""
    seen, compile = [], jit._compile
    monkeypatch.setenv("CONVLENS_CACHE", "off")
    monkeypatch.setattr(jit, "_compile", lambda module, machine: seen.append(module) or compile(module, machine))
    jit.compiled.cache_clear()
    return seen


@pytest.fixture
def shell(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Shell(capfd)


@pytest.fixture
def set_threads():
    yield cl.set_threads
    cl.set_threads(None)


@pytest.fixture
def python():
    """Runs a program in a new process, where a crash cannot take the tests along, and returns its output."""

    def run(program, *arguments):
        start = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        command = [sys.executable, "-X", "faulthandler", "-c", start + textwrap.dedent(program), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout[-300:] + done.stderr
        return done.stdout

    return run
