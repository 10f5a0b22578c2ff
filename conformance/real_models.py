"""The models of `models/`, each against the CPU provider at two input sizes or more."""

from dataclasses import dataclass

import numpy as np

from armnn_ep import memory_usage
from armnn_ep.engine.partition import Partition
from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.check.checking import check_session
from armnn_ep.tools.sessions import open_observed, open_on_cpu, run
from examples.generate_text import generate, open_session
from models import catalog, inputs

MIN_CLAIMED = 0.98
ONE_PARTITION = ("minilm", "resnet50", "mobilenetv2", "vit", "detector", "text-detector", "smollm2")
DECODED_TOKENS, MAX_DECODING_PLANS, VOCABULARY = 64, 3, 49152
MAX_MEMORY_OVERHEAD = 1.2


@dataclass(frozen=True)
class ModelResult:
    name: str
    nodes: int
    claimed: int
    partitions: int
    error: float
    measure: str
    problems: tuple[str, ...]


def judge_model(name: str) -> ModelResult:
    ours, cpu = open_observed(catalog.path(name)), open_on_cpu(catalog.path(name))
    found, names = capabilities_of(ours), {each.name for each in cpu.get_inputs()}
    reports = [
        check_session(ours, cpu, {k: v for k, v in feeds.items() if k in names}, catalog.path(name))
        for feeds in catalog.MODELS[name].feeds()
    ]
    outputs = [output for report in reports for output in report.outputs]
    problems = [str(output) for output in outputs if not output.passed]
    claimed = len(found.nodes) - len(found.refused)
    if not all(report.nodes_on_opencl for report in reports) or claimed < MIN_CLAIMED * len(
        found.nodes
    ):
        problems.append(f"too few nodes are claimed: {found.refused}")
    if name.startswith(ONE_PARTITION) and (len(found.partitions) != 1 or found.refused):
        problems.append("it is not one partition")
    if name == "smollm2":
        problems += _decoding_problems()
    worst = max(outputs, key=lambda output: output.error or 0)
    return ModelResult(
        name,
        len(found.nodes),
        claimed,
        len(found.partitions),
        worst.error or 0,
        worst.measure,
        tuple(problems),
    )


def memory_overhead(partition: Partition) -> float:
    """Of the last run: the memory that its Plan takes, over the most that is alive at once."""
    (stream,) = partition._streams.values()
    plan, registers = (
        stream.executable_of(stream.native.bindings).plan,
        stream.native.bindings.registers,
    )
    return float(
        sum(registers[arena] for arena in plan.arenas)
        / max(registers[launch.cost.live_bytes] for launch in plan.launches)
    )


def _generation_problems(prompt: list[int], expected: list[int]) -> list[str]:
    """With the cache on the device, a token moves its three small inputs and its logits."""
    tokens, problems, before = list(prompt), [], memory_usage()
    for step, token in enumerate(
        generate(open_session(catalog.path("smollm2")), prompt, DECODED_TOKENS)
    ):
        after = memory_usage()
        moved = (
            after.bytes_to_device - before.bytes_to_device,
            after.bytes_from_device - before.bytes_from_device,
        )
        if step and (moved[0] > 8 * (2 + len(tokens)) or moved[1] != 4 * VOCABULARY):
            problems.append(f"token {step} moved {moved} bytes")
        tokens, before = [*tokens, token], after
    return problems + ["device tensors gave other tokens"] * (tokens != expected)


def _decoding_problems() -> list[str]:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(catalog.SMOLLM2, "tokenizer.json")).compile()
    prompt = list(tokenizer.encode("The history of the bicycle began").ids)
    ours = open_observed(catalog.path("smollm2"), config={"session.disable_cpu_ep_fallback": "1"})
    texts = []
    for session in (ours.session, open_on_cpu(catalog.path("smollm2"))):
        feeds, tokens = inputs.prompt(np.array([prompt])), list(prompt)
        for _ in range(DECODED_TOKENS):
            logits, *cache = run(session, feeds)
            tokens.append(int(logits[0, -1].argmax()))
            feeds = inputs.prompt(np.array([tokens[-1:]]), len(tokens) - 1)
            for output, tensor in zip(session.get_outputs()[1:], cache, strict=True):
                feeds[output.name.replace("present", "past_key_values")] = tensor
        texts.append(tokenizer.decode(tokens))
    plans = ours.provider.partitions[0].planner.compilations
    overhead = memory_overhead(ours.provider.partitions[0])
    print(
        f"smollm2 wrote {texts[0]!r} with {plans} Plans, in {overhead:.2f} times the least memory"
    )
    return [
        *[f"the CPU provider wrote {texts[1]!r}"] * (texts[0] != texts[1]),
        *[f"{plans} Plans"] * (plans > MAX_DECODING_PLANS),
        *[f"{overhead:.2f} times the least memory"] * (overhead > MAX_MEMORY_OVERHEAD),
        *_generation_problems(prompt, tokens),
    ]
