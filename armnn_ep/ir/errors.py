"""The errors that reach users."""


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
