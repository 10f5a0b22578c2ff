"""The errors that reach users."""

from collections.abc import Sequence


class ArmNNError(Exception):
    """A failure whose message is written for the user."""


class InvalidInput(ArmNNError):
    """Shapes or values that an operator cannot take."""


class Unsupported(ArmNNError):
    """A node that is left to the next provider. The message is the reason."""


class NoDevice(ArmNNError):
    """No working OpenCL device, or none that fits the `device` option."""


class KernelRefused(ArmNNError):
    """A driver would not build a kernel, or would not launch it in groups of this size."""

    def __init__(self, message: str, group_size: int = 0) -> None:
        super().__init__(message)
        self.group_size = group_size


class WrongResults(ArmNNError):
    """Even the simplest kernels are wrong on this device."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"the device gives wrong results for {what}. Please report that to armnn_ep's "
            "developers, with what `armnn-ep doctor` and `armnn-ep check --reproducer` write"
        )


def is_from_the_provider(error: Exception) -> bool:
    """Given one of ONNX Runtime's."""
    return "armnn_ep: " in str(error)


def last_cause(error: Exception) -> str:
    return " ".join(str(error).split()).rpartition("armnn_ep: ")[2]


def some(names: Sequence[str], shown: int = 3) -> str:
    """The first few, for a message."""
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
