"""An epoch of LeNet-5 and of `modern`, beside the same network, weights, batches, loss and optimiser in PyTorch."""

import multiprocessing
import statistics
import time
from dataclasses import replace

import numpy as np

from benchmarks.timing import PAUSE_SECONDS
from convlens.cpu.nn.formulas import HEIGHT, SLOPE
from convlens.learn.data.datasets import MARK_OFFSET, MARK_SCALE, Dataset
from convlens.learn.data.preparation import Preparation
from convlens.learn.layers import is_learned
from convlens.learn.model import LOGIT_SCALES
from convlens.learn.training import optimiser
from convlens.learn.training.loop import Training
from convlens.learn.training.recipes import RECIPES
from convlens.learn.training.setup import Setup
from convlens.networks import network

# An epoch of `modern` is timed on a fifth of MNIST's size, and scaled up.
SAMPLES = {"lenet5": 60_000, "modern": 12_000}
EPOCH_SAMPLES, EPOCHS = 57_000, 40
# A rounding can switch a ReLU or a maximum, so two right runs of `modern` drift apart within 20 steps.
CHECKED_STEPS = {"lenet5": 20, "modern": 5}
WAYS = ("convlens", "PyTorch", "PyTorch, channels last", "PyTorch, channels last, compiled")


def new_training(name, count):
    """On random pictures of MNIST's size, since no step's time depends on what they show. None is distorted."""
    rng, recipe = np.random.default_rng(0), replace(RECIPES[name], always_distorts=())
    labels = rng.integers(10, size=count)
    samples = rng.random((count, 28, 28, 1), np.float32)
    samples *= rng.random((10, 28, 28, 1), np.float32)[labels]
    preparation = Preparation("mark", 28, 28, recipe.margin, MARK_SCALE, MARK_OFFSET)
    data = Dataset(tuple("0123456789"), labels, samples, preparation)
    return Training(Setup(network(name), preparation, recipe, recipe.learning_rate), data, 0, EPOCHS, False), data


def pytorch_lenet5(tensors, layers):
    import torch
    from torch.nn import functional

    # As a dense layer, C5 is faster than as a convolution.
    tensors["C5.weight"] = tensors["C5.weight"].permute(2, 3, 1, 0).reshape(400, 120).contiguous()
    targets, connected = tensors["output.targets"], tensors["C3.weight"] != 0

    def logits(x):
        # Each activation's two constants are folded into the weights around it, which saves two passes.
        for conv, subsample in (("C1", "S2"), ("C3", "S4")):
            weight = tensors[f"{conv}.weight"] * (SLOPE if conv == "C1" else connected * (SLOPE * HEIGHT))
            x = functional.conv2d(x, weight, tensors[f"{conv}.bias"] * SLOPE).tanh_()
            scale, bias = (tensors[f"{subsample}.{name}"][:, None, None] * SLOPE for name in ("weight", "bias"))
            x = torch.addcmul(bias, functional.avg_pool2d(x, 2), scale * (4 * HEIGHT)).tanh_()
        x = x.permute(0, 2, 3, 1).flatten(1)
        for name in ("C5", "F6"):
            x = torch.addmm(tensors[f"{name}.bias"], x, tensors[f"{name}.weight"], beta=SLOPE, alpha=SLOPE * HEIGHT)
            x = x.tanh_()
        x = x * HEIGHT
        return (x.square().sum(1, keepdim=True) - 2 * x @ targets + len(targets)) * LOGIT_SCALES["distance"]

    return logits


def pytorch_modern(tensors, layers):
    import torch
    from torch.nn import functional

    steps = [(sized.layer.kind, sized.layer.name, sized.axes and sized.axes[0].before) for sized in layers]

    def logits(x):
        for kind, name, padding in steps[:-2]:
            if kind == "conv":
                x = functional.conv2d(x, tensors[f"{name}.weight"], padding=padding)
            elif kind == "maxpool":
                x = functional.max_pool2d(x, 2)
            else:
                own = (tensors[f"{name}.{part}"] for part in ("mean", "variance", "weight", "bias"))
                x = functional.batch_norm(x, *own, training=True).relu_()
        return torch.addmm(tensors["output.bias"], x.mean((2, 3)), tensors["output.weight"])

    return logits


def pytorch_step(training, way):
    """A function like `Training.step`, which starts from the same weights."""
    import torch
    from torch.nn import functional

    model, layout = training.model, torch.channels_last if "channels last" in way else torch.contiguous_format
    recipe, tensors = RECIPES[model.name], {name: torch.tensor(each) for name, each in model.tensors.items()}
    for name, each in tensors.items():
        if each.ndim == 4:
            tensors[name] = each.permute(3, 2, 0, 1).clone(memory_format=layout)
    logits_of = {"lenet5": pytorch_lenet5, "modern": pytorch_modern}[model.name](tensors, model.layers)
    learned = [each.requires_grad_() for name, each in tensors.items() if is_learned(name)]
    groups = [[each for each in learned if (each.ndim > 1) == big] for big in (True, False)]
    settings = [{"params": groups[0], "weight_decay": recipe.weight_decay}, {"params": groups[1], "weight_decay": 0}]
    adam = torch.optim.AdamW(settings, training.rate, optimiser.BETAS, optimiser.EPSILON, fused=True)
    steps = training.epochs * training.steps
    schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: optimiser.rate_share(step + 1, steps))

    def losses(x, labels):
        logits = logits_of(x)
        smoothed = functional.cross_entropy(logits, labels, label_smoothing=recipe.smoothing)
        loss = (
            smoothed + recipe.target_weight * functional.nll_loss(logits, labels) if recipe.target_weight else smoothed
        )
        return loss, smoothed.detach(), logits.detach()

    losses = torch.compile(losses) if "compiled" in way else losses

    def step(inputs, labels):
        x, labels = torch.from_numpy(inputs).permute(0, 3, 1, 2), torch.from_numpy(labels)
        loss, smoothed, logits = losses(x.contiguous(memory_format=layout), labels)
        adam.zero_grad()
        loss.backward()
        adam.step()
        schedule.step()
        return smoothed.item(), (logits.argmax(1) != labels).float().mean().item()

    return step


def first_losses(training, data, steps):
    batches = training.shown[: steps * training.batch].reshape(steps, -1)
    return [training.step(data.preparation.inputs(data.samples[each]), data.labels[each])[0] for each in batches]


def _serve(name, way, pipe):
    training, data = new_training(name, SAMPLES[name])
    start = time.perf_counter()
    if way != "convlens":
        training.step = pytorch_step(training, way)
    try:
        pipe.send((first_losses(training, data, CHECKED_STEPS[name]), time.perf_counter() - start))
    except RuntimeError as error:  # torch.compile needs a C++ compiler
        print(f"{way}: {str(error).splitlines()[0]}")
        return pipe.send(None)
    while pipe.recv():
        start = time.perf_counter()
        training.epoch()
        pipe.send((time.perf_counter() - start) * (EPOCH_SAMPLES // training.batch) / training.steps)


def run(rounds):
    for name in SAMPLES:
        _compare(name, rounds)


def _compare(name, rounds):
    context, pipes, starts = multiprocessing.get_context("spawn"), {}, {}
    for way in WAYS:
        pipe, theirs = context.Pipe()
        context.Process(target=_serve, args=(name, way, theirs)).start()
        theirs.close()
        if start := pipe.recv():
            pipes[way], starts[way] = pipe, start
            np.testing.assert_allclose(start[0], starts["convlens"][0], rtol=1e-4, err_msg=way)
    times = {way: [] for way in pipes}
    for round in range(rounds):
        for way in list(pipes)[:: -1 if round % 2 else 1]:
            time.sleep(PAUSE_SECONDS)
            pipes[way].send(True)
            times[way].append(pipes[way].recv())
    print(f"\n{name}, in batches of {RECIPES[name].batch}; the first {CHECKED_STEPS[name]} losses agree within 1e-4.\n")
    print("| way | s an epoch | times ours | s to start |\n|---|--:|--:|--:|")
    for way, pipe in pipes.items():
        pipe.send(False)
        seconds, ours = statistics.median(times[way]), statistics.median(times["convlens"])
        print(f"| {way} | {seconds:.2f} | {seconds / ours:.2f} | {starts[way][1]:.1f} |")
