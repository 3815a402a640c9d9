"""Crops of LFW's photos, turned, scaled and shifted to match the mean training face. No landmarks are needed."""

from itertools import product

import numpy as np
from PIL import Image
from skimage.transform import SimilarityTransform, warp

import convlens as cl

SIDE = 250
CENTRE = np.array([125, 128])  # x, y of the middle of a face, as LFW's detector leaves it
CROP = (112, 144)  # width, height
POSES = list(product(np.radians(np.arange(-21, 22, 3)), 1.04 ** np.arange(-4, 5)))  # angle, scale
STEP, TEMPLATE, REACH = 2, 56, 7  # the search takes every second pixel; its sizes are in those steps
ROUNDS, SAMPLE = 3, 400
BLUR, SOBEL = cl.kernels.gaussian(1.0), cl.kernels.sobel()


def cut(photo, size, step=1, angle=0.0, scale=1.0, centre=CENTRE):
    """The picture of `size` around `centre`, with `step` * `scale` of the photo's pixels to each of its own."""
    from_middle = SimilarityTransform(translation=-np.array(size) / 2)
    matrix = (from_middle + SimilarityTransform(scale=step * scale, rotation=angle, translation=centre)).params
    return photo.transform(size, Image.Transform.AFFINE, matrix[:2].ravel(), Image.Resampling.BICUBIC)


def edges(photo, side, **pose):
    """The direction of the gradient, (side, side, 2), at nearly unit length whatever the lighting."""
    grey = cut(photo.convert("L"), (STEP * (side + 2),) * 2, **pose).reduce(STEP)
    gradient = cl.conv(cl.filter2d(np.asarray(grey), BLUR), SOBEL)
    length = np.hypot(gradient[..., :1], gradient[..., 1:])
    return gradient / (length + 0.25 * length.mean() + 1e-6)


def posed_templates(mean_edges):
    """A bank with the mean face in each of `POSES`, faded towards its rim, where the background begins."""
    middle = (TEMPLATE - 1) / 2
    radius = np.hypot(*(np.indices((TEMPLATE, TEMPLATE)) - middle)) / middle
    face = mean_edges * np.clip(4 * (0.9 - radius), 0, 1)[..., None]
    bank = []
    for angle, scale in POSES:
        pose = SimilarityTransform(scale=scale, rotation=angle, translation=(middle, middle))
        moved = warp(face, (SimilarityTransform(translation=(-middle, -middle)) + pose).inverse, order=3, clip=False)
        turned = moved @ pose.params[:2, :2].T
        bank.append(turned / np.linalg.norm(turned))
    return np.array(bank, np.float32)


def find_pose(photo, bank):
    matches = cl.conv(edges(photo, TEMPLATE + 2 * REACH), bank)
    row, column, best = np.unravel_index(matches.argmax(), matches.shape)
    angle, scale = POSES[best]
    return {"angle": angle, "scale": scale, "centre": CENTRE + STEP * (np.array([column, row]) - REACH)}


def read(path):
    pixels = cl.imread(path)
    if pixels.shape[:2] != (SIDE, SIDE) or pixels.dtype != np.uint8:
        raise ValueError(f"{path}: LFW's photos have {SIDE}x{SIDE} pixels of 8 bits, and this one does not")
    return Image.fromarray(pixels).convert("RGB")


def aligned_crops(paths, training):
    """(N, height, width, 3) uint8. The mean face comes from the photos at the indices `training` alone."""
    sample = [read(paths[index]) for index in training[:: max(1, len(training) // SAMPLE)]]
    bank = None
    for _ in range(ROUNDS):
        poses = [{} if bank is None else find_pose(photo, bank) for photo in sample]
        mean = np.mean([edges(photo, TEMPLATE, **pose) for photo, pose in zip(sample, poses, strict=True)], axis=0)
        bank = posed_templates(mean + mean[:, ::-1] * [-1, 1])  # a symmetric face cannot drift sideways or tilt
    return np.array([cut(photo, CROP, **find_pose(photo, bank)) for photo in map(read, paths)])
