"""The benchmark's checks, without its clock: every library's call gives the case's result."""

import dataclasses
import os
import shutil

import numpy as np
import pytest

from benchmarks import jobs, libraries, loops, survey
from benchmarks.cases import CASES

SMALL = {
    (case.call, case.dtype, case.kernel, case.stride > 1, case.groups > 1, case.padding): dataclasses.replace(
        case, size=(41, 52), batch=min(case.batch, 2), taps=min(case.taps, 15)
    )
    for case in reversed(CASES)
    if case.scene == "noise"
}
SMALL |= {case.name: dataclasses.replace(case, size=(41, 52)) for case in survey.cases(0)[:30] if max(case.spans) < 20}


@pytest.mark.parametrize("library", ["convlens", *libraries.PEERS])
def test_each_library_is_asked_for_the_right_thing(library):
    adapter, module = libraries.PEERS.get(library, (libraries.convlens, "convlens"))
    pytest.importorskip(module)
    errors = {}
    for case in SMALL.values():
        x, w = case.data()
        for way in adapter(case, x, w):
            if "integer" not in way.name:  # fixed-point ways are approximate
                errors[case.name, way.name] = case.worst_error(x, w, way.nhwc(way.run()), way.border)
    assert errors
    assert max(errors.values()) <= 1, errors


def test_a_wrong_border_or_value_is_caught():
    case = dataclasses.replace(CASES[2], size=(41, 52))
    x, w = case.data()
    (way,) = libraries.convlens(case, x, w)
    result = way.nhwc(way.run())
    assert case.worst_error(x, w, result, "reflect") <= 1 < case.worst_error(x, w, result, "edge")
    assert case.worst_error(x, w, result + 1e-4, "reflect") > 1


@pytest.mark.parametrize("job", [job for job in jobs.JOBS if getattr(job.prepare, "func", None) is jobs.loop])
def test_each_loop_passes_its_check_in_every_way(job, python):
    for module in job.needs:
        pytest.importorskip(module)
    program = (
        "import runpy; run = runpy.run_path(sys.argv[1])['run']; [run(sys.argv[2], way, 0, 3) for way in sys.argv[3:]]"
    )
    python(program, loops.__file__, *job.prepare.args, "convlens", *job.peers)


@pytest.mark.parametrize("spoil", [lambda x: x + 1, lambda x: x[::-1], lambda x: x.astype(np.float32)])
def test_a_loop_with_a_wrong_result_is_caught(spoil):
    (call,) = loops.sigmas(np.random.default_rng(0), 1)
    result = loops.filter_of("convlens", *call)(*call)
    loops.check("convlens", *call, result)
    with pytest.raises(SystemExit, match="wrong result"):
        loops.check("convlens", *call, spoil(result))


def test_the_script_passes_its_check(tmp_path):
    seconds = jobs.script(tmp_path, 0)
    assert all(seconds(way, os.environ) > 0 for way in jobs.BLURS)


@pytest.mark.skipif(not shutil.which("vips"), reason="needs the vips command")
@pytest.mark.parametrize(("count", "design"), [(2, "gaussian"), (1, "disk")])
def test_the_commands_pass_their_check(tmp_path, count, design):
    seconds = jobs.jpegs(count, design, tmp_path, 0)
    assert all(seconds(way, os.environ) > 0 for way in ("convlens", "vips"))


def test_the_scipy_calls_pass_their_checks(python):
    """In a new process, since DIPlib fails to load once IPython has."""
    pytest.importorskip("skimage")
    program = """
        import pytest
        sys.path.insert(0, sys.argv[1])
        from benchmarks import scipy_calls

        small = [(row, (32, 34, 40)) for row in scipy_calls.VOLUMES] + [(row, 96) for row in scipy_calls.SKIMAGE]
        small += [(row, (32, "float64")) for row in scipy_calls.FUNCTIONS if row.name.endswith(" 3")]
        assert all(len(scipy_calls.checked(*each)) > 1 for each in small)

        ours, rivals, agree = scipy_calls.gaussian_volume((9, 20, 20))
        wrong = ours._replace(run=lambda: ours.run() + 1e-4), rivals, agree
        with pytest.raises(SystemExit, match="convlens gave a wrong result"):
            scipy_calls.checked(scipy_calls.Row("spoilt", lambda size: wrong), None)
    """
    python(program, os.path.dirname(os.path.dirname(loops.__file__)))
