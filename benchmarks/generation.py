"""Tokens per second for SmolLM2, with the cache on the device, beside the CPU provider."""

import argparse
import functools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import armnn_ep
from armnn_ep.tools.sessions import open_on_cpu
from conformance.strict import exit_on_warnings
from examples.generate_text import generate, open_session
from models import inputs

PROMPT, TOKENS = list(range(500, 516)), 128


def on_cpu(session: Any, count: int) -> Iterator[int]:
    feeds, names = (
        inputs.prompt(np.array([PROMPT])),
        [each.name for each in session.get_outputs()[1:]],
    )
    for total in range(len(PROMPT), len(PROMPT) + count):
        logits, *cache = session.run(None, feeds)
        token = int(logits[0, -1].argmax())
        feeds = {
            name.replace("present", "past_key_values"): tensor
            for name, tensor in zip(names, cache, strict=True)
        }
        feeds |= {
            "input_ids": np.array([[token]]),
            "position_ids": np.array([[total]]),
            "attention_mask": np.ones((1, total + 1), np.int64),
        }
        yield token


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help="default: SmolLM2 from models/")
    if not (path := parser.parse_args().model):
        from models import catalog

        path = catalog.path("smollm2")
    ours, cpu = open_session(path), open_on_cpu(path)
    texts, rates = [], []
    for tokens in (functools.partial(generate, ours, PROMPT), functools.partial(on_cpu, cpu)):
        texts.append(list(tokens(TOKENS)))
        start = time.perf_counter()
        rates.append(len(list(tokens(TOKENS))) / (time.perf_counter() - start))
    if texts[0] != texts[1]:
        raise SystemExit("the tokens differ from the CPU provider's")
    print(
        f"{armnn_ep.devices()[0].name}: {rates[0]:.0f} tokens/s; CPU provider: {rates[1]:.0f} "
        f"tokens/s; {rates[0] / rates[1]:.2f}x"
    )


if __name__ == "__main__":
    exit_on_warnings()
    main()
