"""The models of `models/`, each against the CPU provider at two input sizes or more."""

from dataclasses import dataclass

import numpy as np

from armnn_ep.tools.capabilities import capabilities_of
from armnn_ep.tools.checking import check_session
from armnn_ep.tools.sessions import open_observed, open_on_cpu, run
from models import catalog, inputs

LEAST_CLAIMED = 0.98
ONE_PARTITION = ("minilm", "resnet50", "mobilenetv2", "vit", "text-detector", "smollm2")
DECODED_TOKENS, MOST_DECODING_PLANS = 64, 3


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
        check_session(ours, cpu, {k: v for k, v in feeds.items() if k in names})
        for feeds in catalog.MODELS[name].feeds()
    ]
    outputs = [output for report in reports for output in report.outputs]
    problems = [str(output) for output in outputs if not output.passed]
    claimed = len(found.nodes) - len(found.refused)
    if not all(report.nodes_on_opencl for report in reports) or claimed < LEAST_CLAIMED * len(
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


def _decoding_problems() -> list[str]:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(catalog.SMOLLM2, "tokenizer.json")).compile()
    prompt = tokenizer.encode("The history of the bicycle began").ids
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
    print(f"smollm2 wrote {texts[0]!r} with {plans} Plans")
    return [f"the CPU provider wrote {texts[1]!r}"] * (texts[0] != texts[1]) + [
        f"{plans} Plans"
    ] * (plans > MOST_DECODING_PLANS)
