import numpy as np
import pytest
from sklearn.datasets import load_digits

from convlens.cpu.compiler import jit
from convlens.learn.data.datasets import prepared, source_of
from convlens.learn.storage import model_bytes
from convlens.learn.training.loop import Training
from convlens.learn.training.optimiser import rate_share
from convlens.learn.training.recipes import RECIPES
from convlens.learn.training.setup import Request

DIGITS = load_digits()
PICTURES = DIGITS.images / 16


def training_of(name, count, epochs, seed=0, distort=False, labels=None):
    source = source_of(PICTURES[:count], DIGITS.target[:count])
    setup = Request.read(name, None, None, None).setup(source)
    data = prepared(source, setup.preparation)
    return Training(setup, data if labels is None else data._replace(labels=labels), seed, epochs, distort)


def trained(training):
    list(training.run())
    return training.finished(training.best[1])


def test_lenet5_learns_with_exactly_the_papers_parameters():
    training = training_of("lenet5", 1400, 15)
    model = trained(training)
    assert np.mean(model.scores(PICTURES[1400:]).argmax(axis=1) == DIGITS.target[1400:]) > 0.9
    assert sum(np.count_nonzero(each) for name, each in model.tensors.items() if name[0].isupper()) == 60_000
    assert training.best[0] == min(training.history, key=lambda epoch: epoch.validation.loss)


@pytest.mark.parametrize("name", ["deepface-small", "modern-face"])
def test_a_network_for_faces_learns_an_embedding(name):
    model = trained(training_of(name, 400, 12))
    known, new = (model.embed(pictures, cropped=True) for pictures in (PICTURES[:400], PICTURES[1400:]))
    np.testing.assert_allclose(np.linalg.norm(new, axis=1), 1, rtol=1e-6)
    assert np.mean(DIGITS.target[(new @ known.T).argmax(axis=1)] == DIGITS.target[1400:]) > 0.7
    assert np.array_equal(model.embed(PICTURES[1470:1471], cropped=True), new[70:71])


@pytest.mark.parametrize("name", RECIPES)
def test_the_seed_alone_decides_the_model(set_threads, name):
    files = []
    for seed, threads in ((1, 1), (1, 3), (2, 3)):
        set_threads(threads)
        files.append(model_bytes(trained(training_of(name, 200, 1, seed, distort=True))))
    assert files[0] == files[1] != files[2]


@pytest.mark.parametrize("name", RECIPES)
def test_each_loop_is_compiled_once(name):
    epochs = training_of(name, 333, 3, distort=True).run()
    next(epochs)
    before = jit.compiled.cache_info().misses
    assert len(list(epochs)) == 2
    assert jit.compiled.cache_info().misses == before > 0


def test_each_class_holds_out_its_share_and_no_more_than_it_can_spare():
    training = training_of("lenet5", 1000, 1)
    assert sorted([*training.held_out, *training.shown]) == list(range(1000))
    assert np.bincount(DIGITS.target[training.held_out]).tolist() == [10] * 10
    tiny = training_of("lenet5", 20, 3)
    assert (len(tiny.held_out), [epoch.validation for epoch in tiny.run()]) == (0, [None] * 3)
    assert tiny.best[0].number == 3


@pytest.mark.parametrize(("count", "chooses"), [(1100, True), (900, False)])
def test_the_best_epoch_is_kept_unless_too_few_pictures_are_held_out(count, chooses):
    labels = DIGITS.target[:count].copy()
    training = training_of("lenet5", count, 12, labels=labels)
    labels[training.held_out] = 9 - labels[training.held_out]  # so that learning makes the validation worse
    losses = [epoch.validation.loss for epoch in training.run()]
    assert np.argmin(losses) < 11
    assert training.best[0].number == (np.argmin(losses) + 1 if chooses else 12)


def test_under_a_margin_the_last_epoch_is_kept():
    labels = DIGITS.target[:1100].copy()
    training = training_of("dense 16, cosine", 1100, 12, labels=labels)
    labels[training.held_out] = 9 - labels[training.held_out]
    assert np.argmin([epoch.validation.loss for epoch in training.run()]) < 11
    assert training.best[0].number == 12


@pytest.mark.parametrize("name", ["lenet5", "modern"])
def test_steps_match_pytorchs(name):
    pytest.importorskip("torch")
    from benchmarks.training import CHECKED_STEPS, first_losses, new_training, pytorch_step

    (ours, data), (theirs, _) = new_training(name, 2000), new_training(name, 2000)
    steps = min(10, CHECKED_STEPS[name])
    theirs.step = pytorch_step(theirs, "PyTorch")
    np.testing.assert_allclose(first_losses(ours, data, steps), first_losses(theirs, data, steps), rtol=1e-4)


def test_a_cosine_layers_gradient_is_that_of_the_margin_loss_at_each_position():
    torch = pytest.importorskip("torch")
    training = training_of("input 8x8x1, conv 5 3x3 stride=3, cosine", 64, 1)
    inputs, labels = (
        np.random.default_rng(0).normal(size=(training.batch, 8, 8, 1)).astype("f4"),
        DIGITS.target[: training.batch],
    )
    tensors = {name: torch.tensor(each, requires_grad=True) for name, each in training.model.tensors.items()}
    functions = torch.nn.functional
    planes, filters = torch.tensor(inputs).permute(0, 3, 1, 2), tensors["1.weight"].permute(3, 2, 0, 1)
    units = functions.normalize(functions.conv2d(planes, filters, tensors["1.bias"], stride=3))
    cosines = torch.einsum("ncyx,cyxk->nkyx", units, functions.normalize(tensors["2.weight"][0, 0], dim=0))
    truth = torch.tensor(labels)[:, None, None].expand(-1, 2, 2)
    logits = 16 * (cosines - 0.25 * functions.one_hot(truth, 10).permute(0, 3, 1, 2))
    functions.cross_entropy(logits, truth, label_smoothing=0.1).backward()
    training.step(inputs, labels)
    for name, found in training._passes._grads.items():
        np.testing.assert_allclose(found, tensors[name].grad, rtol=1e-3, atol=1e-5)


def test_the_learning_rate_warms_up_and_then_follows_a_cosine():
    shares = [rate_share(step, 200) for step in (1, 5, 10, 101, 200)]
    assert shares == pytest.approx([0.1, 0.4995, 0.995, 0.5, 6.17e-5], rel=1e-3)


def test_an_embedding_is_centred_and_scaled_by_the_training_pictures():
    training = training_of("lenet5", 200, 1)
    model = trained(training)
    hidden = np.array([model.maps(picture)["F6"].ravel() for picture in PICTURES[training.shown]])
    centred = hidden - hidden.mean(axis=0)
    scaled = centred / np.abs(centred).max(axis=0)
    expected = scaled / np.linalg.norm(scaled, axis=1, keepdims=True)
    np.testing.assert_allclose(model.embed(PICTURES[training.shown]), expected, atol=1e-3)
