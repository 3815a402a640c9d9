"""Install lines. Hints run here on stand-in wheels; `.ci/run` runs them and the docs' lines on the real packages."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

from convlens import extras

ROOT = Path(__file__).parents[1]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
PROGRAMS = [path for folder in ("src", "examples", "benchmarks") for path in ROOT.glob(f"{folder}/**/*.[pj][ys]")]


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout.strip()


def write_wheel(folder, name):
    with zipfile.ZipFile(folder / f"{name}-9999-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{name}-9999.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 9999\n")
        wheel.writestr(f"{name}-9999.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{name}-9999.dist-info/RECORD", "")


def test_hints_ask_for_what_the_extras_hold():
    for extra, requirements in extras.REQUIREMENTS.items():
        assert list(requirements) == EXTRAS[extra]


def test_the_extras_of_the_first_release_still_exist():
    assert {"dask", "learn", "onnx", "web"} <= set(EXTRAS)


def test_each_install_line_installs_the_clone_into_its_environment():
    known = r"(?:\.venv/bin/pip install|python3 -m pip --python \.venv install pip) -e (?:\. |'\.\[(\w+)\]')"
    for path in PAGES + PROGRAMS:
        text = path.read_text(encoding="utf-8")
        assert not re.search(r"pip3? (--python \S+ )?install|convlens\[", re.sub(known, "", text)), path
        for extra in filter(None, re.findall(known, text) + re.findall(r"`(\w+)` extra", text)):
            assert EXTRAS[extra], (path, extra)


@pytest.mark.parametrize("sees_pip", [False, True])
def test_a_hint_installs_into_the_running_environment(tmp_path, sees_pip):
    home = tmp_path / "my (env)"
    venv.create(home, symlinks=os.name == "posix")
    python = home / ("bin/python" if os.name == "posix" else "Scripts/python.exe")
    try:
        pip = Path(output_of(sys._base_executable, "-c", "import pip; print(pip.__path__[0])"))
    except subprocess.CalledProcessError:
        pytest.skip("the base Python has no pip")
    if sees_pip:
        packages = output_of(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))")
        shutil.copytree(pip, Path(packages, "pip"))
    for name in ("dask", "zarr"):
        write_wheel(tmp_path, name)
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path.as_uri(), "PIP_CONFIG_FILE": os.devnull}
    options = {"cwd": tmp_path, "env": os.environ | offline | {"PYTHONPATH": str(ROOT / "src")}}
    asking = "from convlens.extras import install_command; print(install_command('dask'))"
    hint = output_of(python, "-c", asking, **options)
    assert ("--python" in hint) != sees_pip
    subprocess.run(hint, shell=True, check=True, **options)
    for path in output_of(python, "-c", "import dask, zarr; print(dask.__file__); print(zarr.__file__)").splitlines():
        assert Path(path).is_relative_to(home)


def test_an_environment_of_uv_gets_uvs_command(tmp_path, monkeypatch):
    (record := tmp_path / "convlens-1.dist-info").mkdir()
    (record / "INSTALLER").write_text("uv")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "pip", None)
    monkeypatch.setattr(sys, "executable", "/env/python")
    assert extras.install_command("onnx").startswith("uv pip install --python /env/python ")
