"""The errors that reach users."""


class ArmNNError(Exception):
    """A failure whose message is written for the user."""


class InvalidInput(ArmNNError):
    """Shapes or values that an operator cannot take."""


class Unsupported(ArmNNError):
    """A node that is left to the next provider. The message is the reason."""


class NoDevice(ArmNNError):
    """No working OpenCL device, or none that fits the `device` option."""
