"""One file for each data set and method, so that methods can run at different times and still be comparable."""

import hashlib
import json

import numpy as np

from examples.faces import designed, metrics
from examples.faces.files import replacing

METHODS = (*designed.FEATURES, "learned")


def fingerprint(data):
    """Of the crops, their people and the splits."""
    digest = hashlib.sha256()
    for array in vars(data).values():
        digest.update(str(array.shape).encode())
        digest.update(np.ascontiguousarray(array))
    return digest.hexdigest()


def constants(method):
    modules = [metrics, designed] if method in designed.FEATURES else [metrics]
    named = {name: value for module in modules for name, value in vars(module).items() if name.isupper()}
    return {name: np.asarray(value).tolist() for name, value in named.items() if name != "FEATURES"}


def save(folder, dataset, method, data, result):
    record = {"data": fingerprint(data), "constants": constants(method), **result}
    with replacing(folder / f"{dataset}-{method}.json") as temporary:
        temporary.write_text(json.dumps(record, default=lambda array: array.tolist()), encoding="utf-8")


def load(folder, dataset, data=None):
    """The results by method. All must come from today's constants and the same data: `data`, if that is given."""
    found, expected, source = {}, data and fingerprint(data), "this run"
    for method in METHODS:
        path = folder / f"{dataset}-{method}.json"
        if not path.exists():
            continue
        way_out = "delete it, or choose another output folder"
        try:
            found[method] = record = json.loads(path.read_bytes())
            its_data, its_constants = record["data"], record["constants"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} is no result of this study; {way_out}") from None
        if expected is None:
            expected, source = its_data, path.name
        if its_data != expected:
            raise ValueError(f"{path} comes from other photos or splits than {source}; {way_out}")
        if its_constants != constants(method):
            raise ValueError(f"{path} was made with other settings than the code now has; {way_out}")
    return found
