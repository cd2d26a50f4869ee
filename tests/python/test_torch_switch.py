"""Turning the routes on and off, and living with the rest of PyTorch."""

import copy
import os
import threading

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad

import tilewright.torch as twt
from support import run_python
from torch_agreement import assert_close, check_agrees

LARGE = torch.randn(600, 600, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def _disabled_afterwards():
    yield
    twt.disable()


def small_model():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.ReflectionPad2d(1),
        nn.Conv2d(3, 8, 3),
        nn.GroupNorm(2, 8),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(8, 4, 2, 2, bias=False),
        nn.InstanceNorm2d(4, affine=True),
        nn.CircularPad2d(1),
        nn.Softmax(1),
    )


def test_the_report_tells_what_was_taken_and_why_not():
    torch.compiler.reset()
    twt.enable()
    assert str(twt.report()) == "No call of ours was seen."
    LARGE.softmax(0)
    LARGE[:2].softmax(0)
    LARGE.clone()
    LARGE.view(600, 2, 300).transpose(0, 1).contiguous()
    twt.disable()
    LARGE.softmax(0)
    assert twt.report() == twt.Report(
        {"_softmax": 1},
        {"_softmax": {"too small to gain": 1}, "clone": {"a plain copy": 1, "no gain at this shape and layout": 1}},
    )
    assert "_softmax: 1 taken; 1 left: too small to gain" in str(twt.report())


def test_disable_restores_the_dispatcher():
    def tables():
        return [torch._C._dispatch_dump_table(f"aten::{name}") for name in ("clone", "max_pool1d", "_pad_circular")]

    before = tables()
    twt.enable()
    twt.enable()
    assert twt.is_enabled()
    assert tables() != before
    twt.disable()
    twt.disable()
    assert not twt.is_enabled()
    assert tables() == before


def test_a_block_restores_what_was_before_it():
    with pytest.raises(KeyError), twt.enabled():
        raise KeyError
    assert not twt.is_enabled()
    with twt.enabled():
        with twt.enabled(only_if_faster=False):
            LARGE[:2].softmax(0)
        LARGE[:2].softmax(0)
        LARGE.softmax(0)
    assert twt.report() == twt.Report({"_softmax": 2}, {"_softmax": {"too small to gain": 1}})


def test_a_backward_pass_may_run_on_the_other_side_of_the_switch():
    model, x = small_model(), torch.randn(2, 3, 8, 8, requires_grad=True)
    (expected,) = torch.autograd.grad(model(x).square().sum(), x)
    theirs = model(x).square().sum()
    with twt.enabled(only_if_faster=False):
        ours = model(x).square().sum()
        assert_close(torch.autograd.grad(theirs, x)[0], expected)
    assert_close(torch.autograd.grad(ours, x)[0], expected)


def test_results_are_ordinary_tensors():
    with twt.enabled():
        y = LARGE.softmax(0)
    assert (y._version, y._base) == (0, None)
    assert y.resize_(1000, 1000).numel() == 10**6


def test_the_norm_no_longer_overflows():
    x = torch.full((1 << 18,), 1e20, requires_grad=True)
    with twt.enabled():
        norm = x.norm()
        norm.backward()
    assert norm.item() == pytest.approx(512e20)
    assert_close(x.grad * 512, torch.ones_like(x))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
def test_a_model_under_autocast_and_the_modes_of_autograd(mode, dtype):
    model = small_model()

    def run(x, *_):
        with mode(), torch.autocast("cpu", dtype, enabled=dtype is not None):
            return model(x)

    taken = check_agrees(run, torch.randn(2, 3, 8, 8).to(dtype), *model.parameters())
    assert {"native_group_norm", "native_batch_norm", "_softmax", "_pad_circular"} <= set(taken)


def test_transforms_and_forward_differentiation():
    model, x = small_model().double(), torch.randn(2, 2, 3, 6, 6, dtype=torch.float64)

    def loss(x):
        return model(x).norm(dim=1).sum()

    def tangent(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(loss(forward_ad.make_dual(x, x.cos()))).tangent

    assert check_agrees(torch.vmap(torch.func.grad(loss)), x)
    assert check_agrees(lambda x: torch.func.jvp(loss, (x,), (x.cos(),)), x[0])
    assert check_agrees(tangent, x[0])
    assert check_agrees(lambda x: torch.autograd.functional.jacobian(loss, x, vectorize=True), x[0])


@pytest.mark.parametrize("function", [lambda x: x.norm(dim=1), nn.CircularPad1d(1)])
def test_a_seed_with_a_tangent_or_a_sparse_one(function):
    def through_the_gradient(x):
        y = function(x)
        seed = y.detach()
        with forward_ad.dual_level():
            (grad,) = torch.autograd.grad(y, x, forward_ad.make_dual(seed, seed.cos()), retain_graph=True)
            tangent = forward_ad.unpack_dual(grad).tangent
        return tangent, torch.func.jvp(lambda v: torch.autograd.grad(y, x, v, retain_graph=True), (seed,), (seed,))

    x = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    assert check_agrees(through_the_gradient, x, order=0)
    seed = function(x).detach().relu()
    (expected,) = torch.autograd.grad(function(x), x, seed)
    with twt.enabled(only_if_faster=False):
        assert_close(torch.autograd.grad(function(x), x, seed.to_sparse())[0], expected)


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_is_traced_or_exported_meanwhile_holds_only_pytorchs_operators():
    model, x, other = small_model(), torch.randn(2, 3, 8, 8), torch.randn(2, 3, 8, 8)
    with twt.enabled(only_if_faster=False):
        exported = torch.export.export(model, (x,))
        traced = [torch.jit.trace(model, x)] if hasattr(torch.jit, "trace") else []  # Later releases have none.
        assert copy.deepcopy(model).to("meta")(x.to("meta")).shape == (2, 4, 10, 10)
    assert "tilewright" not in str(exported.graph)
    for copied in (*traced, exported.module()):
        assert_close(copied(other), model(other))


def test_calls_from_several_threads():
    expected, results = LARGE.softmax(0), []
    threads = [
        threading.Thread(target=lambda: results.extend(LARGE.softmax(0) for _ in range(20))) for _ in range(4)
    ]
    with twt.enabled():
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(results) == 80
    for result in results:
        assert_close(result, expected)


def test_it_runs_on_pytorchs_threads_and_as_many_as_it_has():
    run_python("""
        import os, time, torch, tilewright
        def seconds_of_threads():
            tasks = os.listdir("/proc/self/task")
            return {task: int(open(f"/proc/self/task/{task}/schedstat").read().split()[0]) for task in tasks}
        x = torch.zeros(2000, 2000)
        for count in (3, 1):
            torch.set_num_threads(count)
            x.exp()
            time.sleep(0.5)  # Until the workers have stopped spinning.
            before = seconds_of_threads()
            with tilewright.torch.enabled():
                x.softmax(1)
            time.sleep(0.5)
            after = seconds_of_threads()
            assert tilewright.torch.report().taken == {"_softmax": 1}
            assert set(after) <= set(before)
            assert sum(after[task] > before[task] for task in after) == count, (before, after)
    """)


class Spectra(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.fft.rfft(LARGE + index), twt.report().taken["_fft_r2c"], os.getpid()


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_forked_data_loader_workers():
    with twt.enabled(only_if_faster=False):
        torch.fft.rfft(LARGE)  # The parent's threads are running when it forks.
        items = list(
            torch.utils.data.DataLoader(Spectra(), None, num_workers=2, multiprocessing_context="fork", timeout=60)
        )
    assert [taken for _, taken, _ in items] == [2, 2, 3, 3]
    for index, (spectrum, _, process) in enumerate(items):
        assert process != os.getpid()
        assert_close(spectrum, torch.fft.rfft(LARGE + index))


def train(model, images):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model(images).square().mean().backward()
        optimizer.step()
    return [parameter.detach() for parameter in model.parameters()]


def train_as_rank(rank, folder, images):
    twt.enable(only_if_faster=False)
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    parameters = train(nn.parallel.DistributedDataParallel(small_model()), images.chunk(2)[rank])
    torch.save((parameters, twt.report().taken), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_two_ranks_train_as_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    images = torch.randn(4, 3, 8, 8)
    torch.multiprocessing.spawn(train_as_rank, (tmp_path, images), nprocs=2)
    expected = train(small_model(), images)
    for rank in range(2):
        parameters, taken = torch.load(tmp_path / f"{rank}.pt")
        assert taken["native_group_norm_backward"] == taken["convolution_backward"] == 3
        for ours, theirs in zip(parameters, expected, strict=True):
            assert_close(ours, theirs)


def test_pytorch_is_imported_only_on_demand_and_nothing_warns():
    run_python("""
        import sys, tilewright
        assert "torch" not in sys.modules
        tilewright.torch.enable()
        import torch
        torch.zeros(600, 600).softmax(0)
        assert tilewright.torch.report().taken
    """)
