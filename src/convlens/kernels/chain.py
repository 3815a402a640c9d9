"""A chain of kernels as one kernel."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from convlens.kernels.limits import check_size
from convlens.kernels.lookup import KernelLike, named_kernel


def compose(*chain: KernelLike) -> NDArray[np.float64]:
    """The one kernel that does what the kernels of `chain` do, one after another.

    The two agree wherever no window reaches past the image, so everywhere under `padding="valid"`.

    Parameters
    ----------
    *chain
        Arrays, or anything that `kernel` reads. Their order makes no difference. One may be a bank, and the
        result is then a bank.

    Returns
    -------
    float64 weights, each side the sum of the chain's sides less one for each link.

    Examples
    --------
    >>> compose([1, 1], [1, 1])
    array([[1., 2., 1.]])
    """
    from convlens.ops.convolution import filter2d

    # A lone list could be a chain, a bank or one kernel's rows.
    if not chain or (len(chain) == 1 and isinstance(chain[0], list | tuple)):
        raise TypeError("compose takes each kernel as an argument: compose(a, b), or compose(*chain)")
    first, *rest = sorted((named_kernel(link).weights for link in chain), key=lambda w: (-w.ndim, -w.size))
    if first.ndim == 4:
        raise ValueError(f"compose takes kernels over one channel, not {first.shape}; pick one, as in bank[..., 0]")
    if rest and rest[0].ndim == 3:
        raise ValueError(
            f"compose takes at most one bank, but got {first.shape} and {rest[0].shape}; "
            "pick one kernel of a bank, as in 'sobel:x' or bank[0]"
        )
    sides = [first.shape[axis] + sum(link.shape[axis] - 1 for link in rest) for axis in (-2, -1)]
    check_size("the composed kernel", *first.shape[:-2], *sides)
    for link in rest:
        # Two cross-correlations make one, by the true convolution of their kernels.
        first = filter2d(first, link, padding="full", border="constant", flip=True, channel_axis=0)
    return np.array(first, order="C")
