"""The benchmark's checks, without its clock: every library's call gives the case's result."""

import dataclasses

import pytest

from benchmarks import libraries
from benchmarks.cases import CASES

SMALL = {
    (case.call, case.dtype, case.gaussian, case.stride > 1, case.groups > 1, case.same): dataclasses.replace(
        case, size=(41, 52), batch=min(case.batch, 2)
    )
    for case in reversed(CASES)
    if case.scene == "noise"
}


@pytest.mark.parametrize("library", ["convlens", *libraries.PEERS])
def test_each_library_is_asked_for_the_right_thing(library):
    adapter, module = libraries.PEERS.get(library, (libraries.convlens, "convlens"))
    pytest.importorskip(module)
    errors = {}
    for case in SMALL.values():
        x, w = case.data()
        for way in adapter(case, x, w):
            if "integer" not in way.name:  # libvips's fixed-point ways are approximate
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
