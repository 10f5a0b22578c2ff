"""PyTorch modules for the benchmark: those that no library has, and wrappers with one output."""

from typing import Any

import torch
import transformers
from torch import nn
from torch.nn import functional


def _conv(before: int, after: int, stride: int = 1) -> Any:
    return nn.Conv2d(before, after, 3, stride, 1)


def _attend(q: Any, k: Any, v: Any, heads: int, is_causal: bool = False) -> Any:
    split = (x.reshape(x.shape[0], x.shape[1], heads, -1).transpose(1, 2) for x in (q, k, v))
    mixed = functional.scaled_dot_product_attention(*split, is_causal=is_causal)
    return mixed.transpose(1, 2).flatten(2)


class Field(nn.Module):
    """One named output of a module."""

    def __init__(self, module: Any, name: str) -> None:
        super().__init__()
        self.module, self.name = module, name

    def forward(self, x: Any) -> Any:
        return self.module(x)[self.name]


class Detector(nn.Module):
    """One of torchvision's, without the choice of boxes, which a CUDA graph cannot hold."""

    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.backbone, self.head = detector.backbone, detector.head

    def forward(self, x: Any) -> Any:
        return torch.cat([*self.head([*self.backbone(x).values()]).values()], -1)


class Bert(nn.Module):
    def __init__(self, **sizes: int) -> None:
        super().__init__()
        config = transformers.BertConfig(**sizes)
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any) -> Any:
        # Given a mask in its final form, the library does not inspect it, which a CUDA graph forbids.
        hidden = self.bert.embeddings(input_ids=input_ids, token_type_ids=token_type_ids)
        bias = (1 - attention_mask[:, None, None, :].to(hidden.dtype)) * -1e4
        return self.bert.encoder(hidden, attention_mask=bias)[0]


class _CausalLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.out = heads, nn.Linear(width, width)
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Any) -> Any:
        q, k, v = self.qkv(x).chunk(3, -1)
        x = x + self.out(_attend(q, k, v, self.heads, is_causal=True))
        return x + self.mlp(x)


class Gpt(nn.Module):
    """Reads a prompt, and gives the logits of the next token (Radford et al., 2019)."""

    def __init__(self, layers: int, width: int, heads: int, vocabulary: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.layers = nn.Sequential(*(_CausalLayer(width, heads) for _ in range(layers)))
        self.logits = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary))

    def forward(self, input_ids: Any) -> Any:
        return self.logits(self.layers(self.embedding(input_ids))[:, -1])


class UNet(nn.Module):
    """Ronneberger et al., 2015, with padding and batch norms. Each level holds the next."""

    def __init__(self, before: int, widths: list[int]) -> None:
        super().__init__()
        width, *deeper = widths
        self.down, self.inner = self._pair(before, width), None
        if deeper:
            widen = nn.ConvTranspose2d(deeper[0], width, 2, 2)
            self.inner = nn.Sequential(nn.MaxPool2d(2), UNet(width, deeper), widen)
            self.up = self._pair(2 * width, width)

    @staticmethod
    def _pair(before: int, after: int) -> Any:
        layers = ((_conv(n, after), nn.BatchNorm2d(after), nn.ReLU()) for n in (before, after))
        return nn.Sequential(*(part for layer in layers for part in layer))

    def forward(self, x: Any) -> Any:
        x = self.down(x)
        return x if self.inner is None else self.up(torch.cat([x, self.inner(x)], 1))


class _DenseBlock(nn.Module):
    def __init__(self, width: int, growth: int) -> None:
        super().__init__()
        self.grow = nn.ModuleList(_conv(width + n * growth, growth) for n in range(4))
        self.last = _conv(width + 4 * growth, width)

    def forward(self, x: Any) -> Any:
        parts = [x]
        for conv in self.grow:
            parts.append(functional.leaky_relu(conv(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * self.last(torch.cat(parts, 1))


class Esrgan(nn.Module):
    """Four times the height and width, by dense blocks (Wang et al., 2018)."""

    def __init__(self, blocks: int, width: int = 64) -> None:
        super().__init__()
        self.first = _conv(3, width)
        dense = (_DenseBlock(width, width // 2) for _ in range(blocks))
        self.body = nn.Sequential(*dense, _conv(width, width))
        doublings = (
            nn.Sequential(nn.Upsample(scale_factor=2), _conv(width, width), nn.LeakyReLU(0.2))
            for _ in range(2)
        )
        self.last = nn.Sequential(*doublings, _conv(width, 3))

    def forward(self, x: Any) -> Any:
        x = self.first(x)
        return self.last(x + self.body(x))


class _DiffusionBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        halves = ((nn.GroupNorm(32, width), nn.SiLU(), _conv(width, width)) for _ in range(2))
        self.residual = nn.Sequential(*(part for half in halves for part in half))
        self.heads, self.norm, self.out = heads, nn.GroupNorm(32, width), nn.Linear(width, width)
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.gated = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 8 * width))
        self.narrow = nn.Linear(4 * width, width)

    def forward(self, x: Any) -> Any:
        x = x + self.residual(x)
        pixels = self.norm(x).flatten(2).transpose(1, 2)
        q, k, v = self.qkv(pixels).chunk(3, -1)
        pixels = pixels + self.out(_attend(q, k, v, self.heads))
        value, gate = self.gated(pixels).chunk(2, -1)
        pixels = pixels + self.narrow(value * functional.gelu(gate))
        return x + pixels.transpose(1, 2).reshape(x.shape)


class Denoiser(nn.Module):
    """The two outer levels of a latent diffusion U-Net (Rombach et al., 2022), without its prompt."""

    def __init__(self, width: int = 320, heads: int = 8) -> None:
        super().__init__()
        self.down = nn.Sequential(_conv(4, width), _DiffusionBlock(width, heads))
        self.inner = nn.Sequential(
            _conv(width, 2 * width, stride=2),
            _DiffusionBlock(2 * width, heads),
            nn.Upsample(scale_factor=2),
        )
        self.up = nn.Sequential(
            _conv(3 * width, width), _DiffusionBlock(width, heads),
            nn.GroupNorm(32, width), nn.SiLU(), _conv(width, 4),
        )  # fmt: skip

    def forward(self, x: Any) -> Any:
        x = self.down(x)
        return self.up(torch.cat([x, self.inner(x)], 1))


class Recogniser(nn.Module):
    """A two-layer LSTM, and the logits of a letter for each frame."""

    def __init__(self, features: int, width: int, letters: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, width, num_layers=2, batch_first=True)
        self.logits = nn.Linear(width, letters)

    def forward(self, x: Any) -> Any:
        return self.logits(self.lstm(x)[0])
