"""Chats with a 4-bit language model through onnxruntime-genai. Each line of input is a question.

pip install onnxruntime-genai onnx-ir torch 'transformers>=5'
python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -e cpu -p int4 \\
    -o smollm2 --extra_options hf_token=false
python with_genai.py smollm2
"""

import itertools
import json
import operator
import sys
from collections.abc import Iterator
from typing import Any

import onnxruntime_genai as genai

import armnn_ep

MAX_TOKENS = 256  # of an answer


def load(folder: str) -> Any:
    # It has an ONNX Runtime environment of its own, which `armnn_ep.register()` does not reach.
    genai.register_execution_provider_library(
        armnn_ep.get_ep_name(), str(armnn_ep.get_library_path())
    )
    config = genai.Config(folder)
    config.clear_providers()
    config.append_provider(armnn_ep.get_ep_name())
    return genai.Model(config)


class Chat:
    def __init__(self, model: Any) -> None:
        self._tokenizer, self._messages = genai.Tokenizer(model), list[dict[str, str]]()
        self._generator = genai.Generator(model, genai.GeneratorParams(model))

    def answer(self, question: str) -> Iterator[str]:
        """Piece by piece, as it is generated."""
        self._messages.append({"role": "user", "content": question})
        self._read(self._tokenizer.apply_chat_template(json.dumps(self._messages)))
        generator, decoder, text = self._generator, self._tokenizer.create_stream(), ""
        for _ in range(MAX_TOKENS):
            generator.generate_next_token()
            if generator.is_done():
                break
            text += (piece := decoder.decode(generator.get_next_tokens()[0]))
            yield piece
        self._messages.append({"role": "assistant", "content": text})

    def _read(self, conversation: str) -> None:
        """Only what the cache does not hold yet."""
        tokens, held = self._tokenizer.encode(conversation), self._generator.get_sequence(0)
        same = len(list(itertools.takewhile(bool, map(operator.eq, tokens, held))))
        if same < len(held):
            self._generator.rewind_to(same)
        self._generator.append_tokens(tokens[same:])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    chat = Chat(load(sys.argv[1]))
    print("> ", end="", flush=True)
    for line in sys.stdin:
        for piece in chat.answer(line.strip()):
            print(piece, end="", flush=True)
        print("\n> ", end="", flush=True)
