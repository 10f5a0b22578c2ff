"""The HTML report in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
from urllib.parse import unquote

import onnx
import pytest
from click.testing import CliRunner

from armnn_ep.cli import main
from tests.support import rand, untyped

pytestmark = pytest.mark.pipelines
HOSTILE = """</title></svg></script><img src=x onerror="document.title='broken'">"'{{ 7 * 7 }}"""
# Stands in for a user: searches for a node, then clicks a refusal and a kernel.
USER = """<script>
  const shown = [], box = document.getElementById("search");
  const note = () => shown.push(document.getElementById("details").textContent);
  box.value = "v800"; box.dispatchEvent(new Event("input")); note();
  document.querySelector("#refusals [data-go] td").click(); note();
  document.querySelector("#kernels [data-go] td").click(); note();
  const result = [shown, document.querySelectorAll("#graph g").length, document.images.length];
  document.body.dataset.shown = encodeURIComponent(JSON.stringify(result));
</script>"""


@pytest.mark.parametrize("verb", ["inspect", "profile"])
def test_a_large_graph_with_hostile_names(verb, tmp_path):
    body = " ".join(
        f"a{i} = MatMul(v{i}, w) b{i} = Sub(a{i}, v{i}) c{i} = Tanh(b{i}) v{i + 1} = Softmax(c{i})"
        for i in range(875)
    )
    proto = untyped(
        f"{body} y = com.microsoft.Inverse(v875)", {"v0": rand(1, 1)}, dynamic=False, w=rand(1, 1)
    )
    proto.graph.node[-1].name = HOSTILE
    page = tmp_path / "page.html"
    onnx.save(proto, tmp_path / "m.onnx")
    assert (
        CliRunner().invoke(main, [verb, str(tmp_path / "m.onnx"), "--html", str(page)]).exit_code
        == 0
    )
    assert not re.search(r"(src|href)=.?(http|//)", page.read_text())
    page.write_text(page.read_text() + USER)

    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    browser = [
        shutil.which("chromium"),
        *flags.split(),
        *["--no-sandbox"] * (os.geteuid() == 0),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    document = subprocess.run(
        [*browser, "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    ).stdout
    (found, refused, kernel), nodes, images = json.loads(
        unquote(re.search(r'data-shown="(.*?)"', document)[1])
    )
    assert (nodes, images) == (3501, 0) and "<title>m.onnx" in document
    assert "Softmax node 'v800'" in found and "kernel 0" in kernel
    assert repr(HOSTILE) in refused and "com.microsoft.Inverse is not implemented" in refused
