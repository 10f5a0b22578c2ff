"""python -m gpus.describe: writes what Rusticl says of each GPU, as the files that `--for` reads.

The descriptions by vendors' own drivers, which cannot run without the GPU, are kept by hand.
"""

import json
import re
from pathlib import Path
from typing import Any

from gpus.catalog import GPUS
from gpus.compilers.rusticl import Rusticl

TARGETS = Path(__file__).parent.parent / "armnn_ep/targets"
_LOCAL, _CORRECTLY_ROUNDED_DIVIDE_SQRT = 1, 1 << 7
_BOARD_MEMORY = 4 * 2**30
_QUERIES = ("image_max_buffer_size",)  # that the targets make


def description(compiler: Rusticl) -> dict[str, Any]:
    raw = compiler.describe()
    extensions = raw["extensions"].split()
    info = {
        "name": re.sub(r", DRM .*\)", ")", raw["name"].strip()),  # the host's kernel follows
        "kind": "gpu",
        "vendor": raw["vendor"].strip(),
        "vendor_id": raw["vendor_id"],
        "platform": raw["platform"],
        "driver": raw["driver_version"],
        "compute_units": raw["max_compute_units"],
        "max_work_group": min(raw["max_work_group_size"], raw["max_work_item_sizes"]),
        "local_memory": raw["local_mem_size"],
        "dedicated_local_memory": raw["local_mem_type"] == _LOCAL,
        "global_memory": raw["global_mem_size"],
        "max_buffer": raw["max_mem_alloc_size"],
        "max_argument_bytes": raw["max_parameter_size"],
        "vector_width": raw["native_vector_width_float"],
        "unified_memory": bool(raw["host_unified_memory"]),
        "float64": "cl_khr_fp64" in extensions,
        "exact_division": bool(raw["single_fp_config"] & _CORRECTLY_ROUNDED_DIVIDE_SQRT),
        "extensions": extensions,
    }
    source = f"Rusticl's answers on a drm-shim, as GPU {compiler.gpu}"
    if raw["host_unified_memory"] and raw["global_mem_size"] > _BOARD_MEMORY:
        info["global_memory"] = _BOARD_MEMORY
        source += ", but for global_memory, which follows the host's and is assumed to be 4 GiB"
    queries = {name: raw[name] for name in _QUERIES}
    return {"source": source + ".", "info": info, "queries": queries}


if __name__ == "__main__":
    for name, compiler in GPUS.items():
        if isinstance(compiler, Rusticl):
            file = TARGETS / name.partition("-")[0] / "devices" / f"{name}.json"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(description(compiler), indent=2) + "\n")
