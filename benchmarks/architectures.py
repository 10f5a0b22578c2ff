"""The architectures that `benchmarks.race` times, with their inputs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import transformers
from torch import nn
from torchvision import models
from torchvision.models import detection, segmentation

from benchmarks import networks
from models import inputs
from models.inputs import Feeds


class Architecture(NamedTuple):
    network: Callable[[], Any]
    feeds: Callable[[int], Feeds]  # for a batch
    batch: int  # that it is timed at, besides 1


def _noise(*shape: int) -> Callable[[int], Feeds]:
    return lambda batch: {"x": inputs.noise(batch, *shape)}


def _hidden(module: Any) -> Any:
    return networks.Field(module, "last_hidden_state")


def _whisper() -> Any:
    heads = {"encoder_attention_heads": 6, "decoder_attention_heads": 6}
    return _hidden(transformers.WhisperModel(transformers.WhisperConfig(**heads)).encoder)


def _wav2vec2() -> Any:
    module = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(apply_spec_augment=False))
    nn.utils.parametrize.remove_parametrizations(module.encoder.pos_conv_embed.conv, "weight")
    return _hidden(module)


def _deeplab() -> Any:
    module = segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None, num_classes=2)
    return networks.Field(module, "out")


def _detector(make: Callable[..., Any]) -> Callable[[], Any]:
    return lambda: networks.Detector(make(weights_backbone=None))


_IMAGE, _LARGE = _noise(3, 224, 224), _noise(3, 512, 512)
_MINILM = {
    "hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536,
}  # fmt: skip

ARCHITECTURES = {
    "resnet50": Architecture(models.resnet50, _IMAGE, 32),
    "mobilenetv2": Architecture(models.mobilenet_v2, _IMAGE, 32),
    "efficientnet": Architecture(models.efficientnet_b0, _noise(3, 201, 255), 32),
    "convnext": Architecture(partial(models.convnext_tiny, layer_scale=0.2), _IMAGE, 32),
    "vit": Architecture(models.vit_b_16, _IMAGE, 32),
    "swin": Architecture(models.swin_t, _IMAGE, 32),
    "ssdlite": Architecture(
        _detector(detection.ssdlite320_mobilenet_v3_large), _noise(3, 320, 320), 8
    ),
    "fcos": Architecture(_detector(detection.fcos_resnet50_fpn), _LARGE, 4),
    "deeplab": Architecture(_deeplab, _LARGE, 4),
    "unet": Architecture(
        lambda: nn.Sequential(networks.UNet(3, [32, 64, 128, 256, 512]), nn.Conv2d(32, 2, 1)),
        _noise(3, 256, 256),
        8,
    ),
    "esrgan": Architecture(partial(networks.Esrgan, blocks=18), _noise(3, 128, 128), 4),
    "diffusion": Architecture(networks.Denoiser, _noise(4, 64, 64), 2),
    "whisper": Architecture(_whisper, _noise(80, 3000), 4),
    "wav2vec2": Architecture(_wav2vec2, _noise(80000), 4),
    "lstm": Architecture(partial(networks.Recogniser, 80, 512, 32), _noise(400, 80), 8),
    "minilm": Architecture(
        partial(networks.Bert, **_MINILM), partial(inputs.tokens, length=128), 32
    ),
    "bert": Architecture(networks.Bert, partial(inputs.tokens, length=77), 32),
    "gpt": Architecture(
        partial(networks.Gpt, layers=4, width=1024, heads=8, vocabulary=32000),
        lambda batch: {"input_ids": inputs.ids(32000, batch, 2048)},
        2,
    ),
}
