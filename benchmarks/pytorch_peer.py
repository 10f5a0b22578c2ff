"""A PyTorch module with random weights: exported, and run on CUDA in each of PyTorch's modes."""

import copy
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config

from models.inputs import Feeds

torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False
torch.backends.cuda.matmul.allow_tf32 = False
torch._inductor.config.freezing = True


def calibrated(network: Callable[[], Any], feeds: Feeds, device: str = "cuda") -> Any:
    """Fresh weights let a signal fade to nothing, which would hide errors."""
    torch.manual_seed(0)
    module = network().to(device).eval()
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.2, 0.6)
        elif isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            torch.nn.init.normal_(layer.weight, std=0.02)
    with torch.no_grad():
        module(*(torch.from_numpy(array).to(device) for array in feeds.values()))
    return module.eval().cpu()


def export(module: Any, feeds: Feeds, path: Path) -> None:
    """The batch stays symbolic, and so does the length of a sequence of tokens."""
    axes = {
        name: {0: "batch", **({1: "length"} if array.dtype.kind == "i" else {})}
        for name, array in feeds.items()
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, feeds.values())),
            path,
            input_names=list(feeds),
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


@torch.no_grad()
def runners(module: Any, feeds: Feeds, half: bool) -> dict[str, Callable[[], Any]]:
    """From host arrays to a float32 host array. `compiled` is torch.compile in a CUDA graph."""
    module = copy.deepcopy(module).cuda().requires_grad_(False)
    if half:
        module = module.half().to(memory_format=torch.channels_last)

    def narrowed(tensor: Any) -> Any:
        layout = torch.channels_last if tensor.ndim == 4 else torch.preserve_format
        is_narrowed = half and tensor.is_floating_point()
        return tensor.to(torch.half, memory_format=layout) if is_narrowed else tensor

    def forward(*tensors: Any) -> Any:
        return module(*map(narrowed, tensors)).float().contiguous()

    hosts = [torch.from_numpy(array) for array in feeds.values()]
    return {
        "eager": lambda: forward(*(host.cuda() for host in hosts)).cpu().numpy(),
        "graph": _captured(forward, hosts),
        "compiled": _captured(torch.compile(forward, dynamic=False), hosts),
    }


def _captured(forward: Callable[..., Any], hosts: list[Any]) -> Callable[[], Any]:
    fixed, graph = [host.cuda() for host in hosts], torch.cuda.CUDAGraph()
    for _ in range(3):
        forward(*fixed)
    with torch.cuda.graph(graph):  # This also frees the workspaces of cuDNN's trials.
        result = forward(*fixed)

    def replay(_weights: object = forward) -> Any:
        for tensor, host in zip(fixed, hosts, strict=True):
            tensor.copy_(host, non_blocking=True)
        graph.replay()
        return result.cpu().numpy()

    return replay
