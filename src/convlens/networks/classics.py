"""The built-in networks, in the notation that users type."""

from collections.abc import Mapping
from types import MappingProxyType

# For each of C3's 16 maps, the maps of S2 that feed it.
_C3_INPUTS = "012 123 234 345 045 015 0123 1234 2345 0345 0145 0125 0134 1245 0235 012345"
_C3_CONNECTIONS = "/".join("+".join(maps) for maps in _C3_INPUTS.split())

# LeCun, Bottou, Bengio and Haffner, 1998
_LENET5 = f"""
    input 32x32x1
    C1: conv 6 5x5, tanh
    S2: subsample 2x2, tanh
    C3: conv 16 5x5 connections={_C3_CONNECTIONS}, tanh
    S4: subsample 2x2, tanh
    C5: conv 120 5x5, tanh
    F6: dense 84, tanh
    output: distance 10
"""

# Krizhevsky, Sutskever and Hinton, 2012. Its response normalisation has no parameters and is left out.
_ALEXNET = """
    input 227x227x3
    conv1: conv 96 11x11 stride=4, relu
    pool1: maxpool 3x3 stride=2
    conv2: conv 256 5x5 pad=2 groups=2, relu
    pool2: maxpool 3x3 stride=2
    conv3: conv 384 3x3 pad=1, relu
    conv4: conv 384 3x3 pad=1 groups=2, relu
    conv5: conv 256 3x3 pad=1 groups=2, relu
    pool5: maxpool 3x3 stride=2
    fc6: dense 4096, relu, dropout
    fc7: dense 4096, relu, dropout
    fc8: dense 1000, softmax
"""

# Simonyan and Zisserman, 2014
_VGG16 = """
    input 224x224x3
    conv1_1: conv 64 3x3 pad=1, relu
    conv1_2: conv 64 3x3 pad=1, relu
    pool1: maxpool 2x2
    conv2_1: conv 128 3x3 pad=1, relu
    conv2_2: conv 128 3x3 pad=1, relu
    pool2: maxpool 2x2
    conv3_1: conv 256 3x3 pad=1, relu
    conv3_2: conv 256 3x3 pad=1, relu
    conv3_3: conv 256 3x3 pad=1, relu
    pool3: maxpool 2x2
    conv4_1: conv 512 3x3 pad=1, relu
    conv4_2: conv 512 3x3 pad=1, relu
    conv4_3: conv 512 3x3 pad=1, relu
    pool4: maxpool 2x2
    conv5_1: conv 512 3x3 pad=1, relu
    conv5_2: conv 512 3x3 pad=1, relu
    conv5_3: conv 512 3x3 pad=1, relu
    pool5: maxpool 2x2
    fc6: dense 4096, relu, dropout
    fc7: dense 4096, relu, dropout
    fc8: dense 1000, softmax
"""

# Taigman, Yang, Ranzato and Wolf, 2014
_DEEPFACE = """
    input 152x152x3
    C1: conv 32 11x11, relu
    M2: maxpool 3x3 stride=2 pad=same
    C3: conv 16 9x9, relu
    L4: local 16 9x9, relu
    L5: local 16 7x7 stride=2, relu
    L6: local 16 5x5, relu
    F7: dense 4096, relu, dropout
    F8: dense 4030, softmax
"""

# DeepFace's order of layers, at a size that two cores can train. Training gives F8 one output a person.
_DEEPFACE_SMALL = """
    input 88x72x1
    C1: conv 32 5x5 stride=2, relu
    M2: maxpool 3x3 stride=2 pad=same
    C3: conv 96 3x3, relu
    L4: local 32 3x3 stride=2, relu
    L5: local 48 3x3 pad=same, relu
    L6: local 48 1x1, relu
    F7: dense 512, dropout
    F8: dense 40, softmax
"""

# Today's usual parts, at a size that one core trains in minutes: 3x3 layers with batch normalisation, and a global
# average in place of large dense layers. Pooling comes before normalising, which then has a quarter of the values.
_MODERN = """
    input 28x28x1
    conv1: conv 32 3x3 pad=same bias=no
    pool1: maxpool 2x2
    norm1: batchnorm, relu
    conv2: conv 32 3x3 pad=same bias=no
    norm2: batchnorm, relu
    conv3: conv 64 3x3 pad=same bias=no
    pool3: maxpool 2x2
    norm3: batchnorm, relu
    conv4: conv 64 3x3 pad=same bias=no
    norm4: batchnorm, relu
    conv5: conv 128 3x3 bias=no
    norm5: batchnorm, relu
    average: globalavgpool
    output: dense 10, softmax
"""

# Today's parts, for faces. Each of the 20 regions of the local layer must tell the people apart by itself, which
# carries over to new people far better than one dense embedding does when there are only thousands of photos.
_MODERN_FACE = """
    input 80x64x1
    conv1: conv 32 3x3 pad=same bias=no
    pool1: maxpool 2x2
    norm1: batchnorm, relu
    conv2: conv 64 3x3 pad=same bias=no
    pool2: maxpool 2x2
    norm2: batchnorm, relu
    conv3: conv 128 3x3 pad=same bias=no
    pool3: maxpool 2x2
    norm3: batchnorm, relu
    regions: local 128 2x2 stride=2 bias=no
    norm4: batchnorm
    output: cosine 40
"""

CLASSICS: Mapping[str, str] = MappingProxyType(
    {
        "lenet5": _LENET5,
        "modern": _MODERN,
        "alexnet": _ALEXNET,
        "vgg16": _VGG16,
        "deepface": _DEEPFACE,
        "deepface-small": _DEEPFACE_SMALL,
        "modern-face": _MODERN_FACE,
    }
)
