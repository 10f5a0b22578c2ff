"""Times a model's quantised forms beside float32, each checked against the CPU provider."""

import argparse
import functools
from collections.abc import Callable, Sequence

from armnn_ep.tools.bench.timing import median_ms
from armnn_ep.tools.check.checking import check_session
from armnn_ep.tools.sessions import open_observed, open_on_cpu
from conformance.strict import exit_on_warnings
from models import catalog, inputs

# For each model: its quantised forms in the catalog, what makes its inputs, and their sizes.
MODELS: dict[str, tuple[Sequence[str], Callable[..., inputs.Feeds], Sequence[Sequence[int]]]] = {
    "minilm": (("minilm-int8", "minilm-4bit"), inputs.tokens, [(1, 128), (32, 128)]),
    "detector": (("detector-qdq",), inputs.scene, [(1, 320, 320), (8, 320, 320), (8, 640, 640)]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="minilm", choices=MODELS)
    forms, feeds_of, sizes = MODELS[name := parser.parse_args().model]
    paths = {form: catalog.path(form) for form in (name, *forms)}
    sessions = {form: open_observed(path) for form, path in paths.items()}
    for size in sizes:
        feeds = feeds_of(*size)
        for form, path in paths.items():
            report = check_session(sessions[form], open_on_cpu(path), feeds, path)
            if not report or report.opencl_share < 1:
                raise SystemExit(f"{form}: {report}")
        runners = {
            form: functools.partial(ours.session.run, None, feeds)
            for form, ours in sessions.items()
        }
        times = median_ms(runners, 0.6)
        cells = (f"{form} {ms:.3f} ms ({ms / times[name]:.2f})" for form, ms in times.items())
        print(f"{report.device}, {size}:", *cells)


if __name__ == "__main__":
    exit_on_warnings()
    main()
