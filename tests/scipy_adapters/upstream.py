"""Runs SciPy's own installed tests with our functions in place of SciPy's: `python tests/scipy_adapters/upstream.py`.

A test that fails is run again with one stated difference taken back. If that makes it pass, the failure is of that
kind, which docs/scipy.md lists. Any other failure fails the run. Further arguments go to pytest.
"""

import collections
import functools
import importlib
import inspect
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

FILES = ("ndimage/tests/test_filters.py", "signal/tests/test_signaltools.py")


def integer_results(ours, scipys, call):
    """SciPy's integer result, once ours has proved to be the exact one, rounded and clamped."""
    floats = dict(call)
    if "input" in call:
        floats.update(input=np.array(call["input"]), output=None)
        floats["input"] = floats["input"].astype(np.result_type(floats["input"], float))
    else:
        floats["in1"] = np.asarray(call["in1"]) * 1.0
    original = np.array(call.get("input"))
    result = ours(**call)
    if result.dtype.kind not in "iu":
        return result
    limits = np.iinfo(result.dtype)
    assert np.abs(result - np.clip(scipys(**floats), limits.min, limits.max)).max() <= 0.501
    return scipys(**{**call, "input": original} if "input" in call else call)


def local_nan(ours, scipys, call):
    is_spoilt = "in1" in call and not (np.isfinite(call["in1"]).all() and np.isfinite(call["in2"]).all())
    return (scipys if is_spoilt else ours)(**call)


def error_wording(ours, scipys, call):
    """SciPy's exception, if ours is of the same kind."""
    try:
        return ours(**call)
    except Exception as error:
        kind = type(error)
    with pytest.raises(kind) as raised:
        scipys(**call)
    raise raised.value


KINDS = {"Integer results": integer_results, "A NaN stays local": local_nan, "Error wording": error_wording}


class Substitution:
    def __init__(self):
        self.taken_back, self.calls, self.counts = None, 0, collections.Counter()

    def pytest_configure(self):
        from scipy._lib import _array_api

        from convlens.scipy import adapters

        # The tests look up each function's supported array libraries in this table.
        capabilities = getattr(_array_api, "xp_capabilities_table", {})
        self.names = [name for names in adapters.TRANSLATIONS.values() for name in names]
        for module, names in adapters.TRANSLATIONS.items():
            theirs, ours = (importlib.import_module(f"{package}.{module}") for package in ("scipy", "convlens.scipy"))
            for name in names:
                scipys = getattr(theirs, name)
                setattr(theirs, name, self.substitute(getattr(ours, name), scipys))
                capabilities[getattr(theirs, name)] = capabilities.get(scipys)

    def substitute(self, ours, scipys):
        @functools.wraps(ours)
        def call(*args, **kwargs):
            self.calls += 1
            if self.taken_back is None:
                return ours(*args, **kwargs)
            named = dict(zip(inspect.signature(scipys).parameters, args, strict=False))
            return self.taken_back(ours, scipys, {**named, **kwargs})

        return call

    def pytest_collection_modifyitems(self, items):
        """Leave out the tests of other functions: those whose code, class and parameters name none of ours."""
        named = re.compile(rf"\b({'|'.join(self.names)})\b").search
        source = functools.cache(inspect.getsource)
        items[:] = [
            item
            for item in items
            if named(source(item.function))
            or named(repr(getattr(getattr(item, "callspec", None), "params", "")))
            or re.search("Convolve|Correlate|_complex", item.nodeid.partition("::")[2].partition("[")[0])
        ]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        before = self.calls
        try:
            yield
        except pytest.skip.Exception:
            raise
        except (Exception, pytest.fail.Exception):
            if (kind := self.kind_of_failure(item)) is None:
                raise
            self.counts[kind] += 1
            pytest.xfail(kind)
        self.counts["Passed" if self.calls > before else "Passed without calling ours"] += 1

    def kind_of_failure(self, item):
        for kind, self.taken_back in KINDS.items():
            try:
                item.runtest()
                return kind
            except (Exception, pytest.fail.Exception):
                continue
            finally:
                self.taken_back = None
        return None

    def pytest_terminal_summary(self, terminalreporter):
        for kind, count in self.counts.most_common():
            terminalreporter.write_line(f"{kind}: {count}")


def main():
    import scipy

    root = Path(scipy.__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CONVLENS_CACHE=folder, HYPOTHESIS_STORAGE_DIRECTORY=folder)
        options = ["-q", "-c", os.devnull, "--rootdir", str(root), "-p", "no:cacheprovider", "--disable-warnings"]
        return pytest.main([*options, *(str(root / name) for name in FILES), *sys.argv[1:]], [Substitution()])


if __name__ == "__main__":
    sys.exit(main())
