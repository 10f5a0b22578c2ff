"""What tells one version of this package from every other."""

import functools
import hashlib
from pathlib import Path


@functools.cache
def code_hash() -> str:
    """Any change to the package may change what a Plan or a kernel means."""
    files = Path(__file__).parents[1].rglob("*")
    code = sorted(path for path in files if path.suffix in (".py", ".cl", ".h"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in code)).hexdigest()
