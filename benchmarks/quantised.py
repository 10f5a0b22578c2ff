"""Times MiniLM's int8 and 4-bit forms beside float32, each checked against the CPU provider."""

import argparse
import functools

from armnn_ep.tools.checking import check_session
from armnn_ep.tools.sessions import open_observed, open_on_cpu
from armnn_ep.tools.timing import median_ms
from models import inputs

FORMS = ("minilm", "minilm-int8", "minilm-4bit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", help="float32, int8 and 4-bit; default: those of models/"
    )
    if not (paths := parser.parse_args().models):
        from models import catalog

        paths = list(map(catalog.path, FORMS))
    sessions = {
        form: (open_observed(path), open_on_cpu(path), path)
        for form, path in zip(FORMS, paths, strict=True)
    }
    for batch in (1, 32):
        feeds = inputs.tokens(batch, 128)
        for form, (ours, cpu, path) in sessions.items():
            if not (report := check_session(ours, cpu, feeds, path)) or report.opencl_share < 1:
                raise SystemExit(f"{form}: {report}")
        times = median_ms(
            {
                form: functools.partial(ours.session.run, None, feeds)
                for form, (ours, *_) in sessions.items()
            },
            0.6,
        )
        print(
            f"{report.device}, batch {batch}:",
            *(f"{form} {ms:.3f} ms ({ms / times['minilm']:.2f})" for form, ms in times.items()),
        )


if __name__ == "__main__":
    main()
