"""The `debug` option: writes a run's kernels and stored tensors to a new folder."""

import json
import logging
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from armnn_ep.ir.graph import Array
from armnn_ep.ir.plans.plan import Intermediate, Plan


def dump(cache_dir: Path, plan: Plan, tensors: Iterable[tuple[Intermediate, Array]]) -> None:
    """Files are numbered. Names from the model appear only inside `index.json`."""
    (cache_dir / "debug").mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=cache_dir / "debug"))
    for launch in plan.launches:
        (folder / f"{launch.name}.cl").write_text(launch.source, "utf-8")
    index = {
        "launches": [
            {"source": f"{launch.name}.cl", "nodes": launch.nodes} for launch in plan.launches
        ],
        "tensors": [],
    }
    for number, (tensor, data) in enumerate(tensors):
        np.save(folder / f"{number}.npy", data)
        index["tensors"].append({"file": f"{number}.npy", "node": tensor.node})
    (folder / "index.json").write_text(json.dumps(index, indent=1))
    logging.getLogger("armnn_ep").warning("armnn_ep: wrote kernels and tensors to %s", folder)
