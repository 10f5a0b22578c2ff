"""The benchmark's architectures in PyTorch, with random weights: exported, and timed on CUDA."""

import copy
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers

from models.inputs import Feeds

torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False
torch.backends.cuda.matmul.allow_tf32 = False


class _Encoder(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, **sizes: int) -> None:
        super().__init__()
        self.bert = transformers.BertModel(
            transformers.BertConfig(**sizes), add_pooling_layer=False
        )

    def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any) -> Any:
        # Given a mask in its final form, the library does not inspect it, which a CUDA graph forbids.
        hidden = self.bert.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
        bias = (1 - attention_mask[:, None, None, :].to(hidden.dtype)) * -1e4
        return self.bert.encoder(hidden, attention_mask=bias)[0]


NETWORKS: dict[str, Callable[[], Any]] = {
    "resnet50": torchvision.models.resnet50,
    "mobilenetv2": torchvision.models.mobilenet_v2,
    "minilm": lambda: _Encoder(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    ),
    "vit": torchvision.models.vit_b_16,
    "efficientnet": torchvision.models.efficientnet_b0,
    "bert": _Encoder,
}


def network(name: str, feeds: Feeds) -> Any:
    """Fresh weights let a signal fade to nothing, which would hide errors. So calibrate them."""
    torch.manual_seed(0)
    module = NETWORKS[name]().cuda()
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.2, 0.6)
        elif isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            torch.nn.init.normal_(layer.weight, std=0.02)
    with torch.no_grad():
        module.train()(*(torch.from_numpy(array).cuda() for array in feeds.values()))
    return module.eval().cpu()


def export(module: Any, feeds: Feeds, path: Path) -> None:
    axes = {
        name: {0: "batch", **({1: "length"} if array.ndim == 2 else {})}
        for name, array in feeds.items()
    }
    arguments = tuple(torch.from_numpy(array[:2]) for array in feeds.values())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            arguments,
            path,
            input_names=list(feeds),
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def runners(module: Any, feeds: Feeds, half: bool) -> dict[str, Callable[[], Any]]:
    """From host arrays to a float32 host array, eagerly and by replaying a CUDA graph."""
    module = copy.deepcopy(module).cuda().requires_grad_(False)
    if half:
        module = module.half().to(memory_format=torch.channels_last)

    def forward(tensors: list[Any]) -> Any:
        if half:
            tensors = [
                t.to(torch.half, memory_format=torch.channels_last) if t.ndim == 4 else t
                for t in tensors
            ]
        return module(*tensors).float()

    hosts = [torch.from_numpy(array) for array in feeds.values()]
    fixed, graph = [host.cuda() for host in hosts], torch.cuda.CUDAGraph()
    for _ in range(3):
        forward(fixed)
    with torch.cuda.graph(graph):
        result = forward(fixed)

    def replay() -> Any:
        for tensor, host in zip(fixed, hosts, strict=True):
            tensor.copy_(host, non_blocking=True)
        graph.replay()
        return result.cpu().numpy()

    return {
        "eager": lambda: forward([host.cuda() for host in hosts]).cpu().numpy(),
        "graph": replay,
    }
