"""Reads AMD's machine code, as clang and Mesa both write it."""

import re
from collections.abc import Iterator

from gpus.loops import Instruction

# They only pace other instructions.
_PADDING = "s_nop", "s_waitcnt", "s_delay_alu", "s_clause"
_ALWAYS_LEAVE = "s_branch", "s_endpgm", "s_setpc_b64"


def instructions(listing: str, lanes: int) -> Iterator[Instruction]:
    lines = re.findall(r"^ ?(\.?L?BB[\d_]+):|^\t([a-z]\w+)([^;\n]*)", listing, re.M)
    for label, mnemonic, operands in lines:
        target = re.search(r"\.?L?BB[\d_]+", operands) if "branch" in mnemonic else None
        second = re.findall(r":: (\w+)", operands)  # RDNA3 issues two operations as one
        yield Instruction(
            re.sub(r"_e(32|64)$", "", mnemonic),
            int(bool(mnemonic) and not mnemonic.startswith(_PADDING)),
            sum(_multiply_adds(operation, lanes) for operation in (mnemonic, *second)),
            label=label or None,
            target=target[0] if target else None,
            falls_through=mnemonic not in _ALWAYS_LEAVE,
        )


def _multiply_adds(operation: str, lanes: int) -> float:
    if shape := re.match(r"v_wmma_\w+_(\d+)x(\d+)x(\d+)", operation):
        return int(shape[1]) * int(shape[2]) * int(shape[3]) / lanes
    if dot := re.match(r"v_(?:dual_)?dot(\d)", operation):
        return int(dot[1])
    if re.match(r"v_pk_fmac?_f16", operation):
        return 2
    return bool(re.match(r"v_(dual_)?(fma|mad|mac)\w*_f(16|32)", operation))
