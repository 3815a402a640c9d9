"""The error for text that is no catalogue name, matrix or file: a message for the one that it most resembles."""

import re

from convlens.kernels.catalogue import CATALOGUE, nearest_name
from convlens.kernels.limits import MAX_PATH_LENGTH
from convlens.kernels.text.brackets import opens_brackets
from convlens.kernels.text.cells import quoted
from convlens.networks.weight_files import MODEL_SUFFIXES, PICKLE_SUFFIXES
from convlens.unicode import plain_signs

_LIKE_A_PATH = re.compile(r".*\.[A-Za-z]\w{1,11}|(?=\S*[/\\][A-Za-z_]).*")
_LIKE_A_MODEL = re.compile(f"(.*?(?:{'|'.join(map(re.escape, MODEL_SUFFIXES + PICKLE_SUFFIXES))})):.*", re.IGNORECASE)
_LIKE_A_NAME = re.compile(r"([^\W\d][\w -]{0,40}?)\s*(?:[:(].*| \w+=.*| [\d.]+)?")


def likeliest_error(text: str, as_matrix: ValueError) -> Exception:
    """`as_matrix` is the error from reading `text` as a matrix."""
    if model := _LIKE_A_MODEL.fullmatch(text[:MAX_PATH_LENGTH]):
        return FileNotFoundError(f"{model[1]}: no such model file")
    is_matrix = opens_brackets(text) or re.search(r"\d -?\d.* -?\d", text[:200])
    if not is_matrix and _LIKE_A_PATH.fullmatch(text):
        return FileNotFoundError(f"{text}: no such kernel file")
    if not is_matrix and (name := _LIKE_A_NAME.fullmatch(plain_signs(text))):
        nearest = nearest_name(name[1])
        if nearest == name[1].lower():
            return ValueError(f"{quoted(text)}: a kernel's parameters follow a colon, as in gaussian:sigma=2")
        hint = f"did you mean {nearest!r}?" if nearest else f"the catalogue has {', '.join(CATALOGUE)}"
        return ValueError(f"no kernel or file is named {quoted(name[1])}; {hint}")
    return ValueError(f"kernel {quoted(text)}: {as_matrix}")
