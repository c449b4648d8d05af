"""One exception type for each kjit::ErrorKind."""


class Error(RuntimeError):
    """The base of kjit's exceptions. Only an argument of the wrong type raises TypeError."""


class InvalidArgumentError(Error, ValueError):
    """A malformed declaration, setting, tensor or launch."""


class UnsupportedError(Error, ValueError):
    """Well formed, but a rule of the kernel or the target refuses it."""


class NotCachedError(Error):
    """A cache miss while compiling is off."""


class CompileError(Error):
    """NVRTC rejected the source, crashed on it or ran past a limit."""


class ToolchainError(Error):
    """NVRTC, the worker or the driver is missing, or they don't fit together."""


class DriverError(Error):
    """A CUDA driver call failed."""


class IoError(Error, OSError):
    """A fault of the system that may pass."""


BY_KIND = (
    InvalidArgumentError,
    UnsupportedError,
    NotCachedError,
    CompileError,
    ToolchainError,
    DriverError,
    IoError,
    Error,  # Cancelled. Where a signal handler did that, its own exception is raised instead.
)
