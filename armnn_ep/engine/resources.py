"""What the partitions of one session share."""

from collections.abc import Callable

from armnn_ep.engine.options import Options
from armnn_ep.engine.tuning_file import TuningFile
from armnn_ep.ir.settings import Settings
from armnn_ep.runtime.allocator import PoolAllocator
from armnn_ep.runtime.devices import Device


class Resources:
    def __init__(self, options: Options, device: Device, progress: Callable[[str], None]) -> None:
        self.options, self.device, self.progress = options, device, progress
        self.allocator = PoolAllocator(device.context)
        self.tuning = TuningFile(
            options.tuning_file or options.cache_dir / "tuning.json",
            device.info,
            options.tuning_file is not None,
        )
        self.settings = Settings(
            device.info, options.precision == "fp16", options.fast_math, self.tuning.schedules
        )
