"""Small layers, whose steps share a launch, and large ones, which take one or two for each."""

import numpy as np
import pytest

from armnn_ep.ops.nn import recurrent
from tests.support import launches, matches, plans, rand

pytestmark = pytest.mark.usefixtures("every_schedule")
LAYERS = {
    "RNN": ("RNN", 1, 260, 1, 'activations=["Tanh", "Sigmoid"]'),
    "GRU": ("GRU", 3, 152, 1, "linear_before_reset=1"),
    "GRU that resets first": ("GRU", 3, 152, 2, "linear_before_reset=0"),
    "LSTM": ("LSTM", 4, 132, 1, "clip=3.0"),
}


@pytest.mark.parametrize("is_small", [True, False], ids=["small", "large"])
@pytest.mark.parametrize("layer", LAYERS)
def test_both_directions_share_their_launches(layer, is_small, monkeypatch):
    monkeypatch.setattr(recurrent, "STRETCH", 3)
    monkeypatch.setattr(recurrent, "SMALL_ON_A_CPU", 2**14)
    kind, gates, large, per_step, attributes = LAYERS[layer]
    hidden = 16 if is_small else large
    feeds = [{"x": rand(n, 2, 6), "l": np.int32([n, 2]), "h": rand(2, 2, hidden)} for n in (3, 4)]
    weights = {
        "w": rand(2, gates * hidden, 6) / 3,
        "r": rand(2, gates * hidden, hidden) / 16,
        "b": rand(2, 2 * gates * hidden),
    }
    outputs, more = "y z", ""
    if kind == "LSTM":
        outputs, more, weights["p"] = "y z c", ", h, p", rand(2, 3 * hidden)
    node = f'{kind}<hidden_size={hidden}, direction="bidirectional", {attributes}>'
    body = f"{outputs.replace(' ', ', ')} = {node}(x, w, r, b, l, h{more})"
    ours = matches(body, *feeds, outputs=outputs, **weights)
    assert len(plans(ours)) == 1
    (first,) = (launch for launch in launches(ours) if launch.repeats)
    assert first.name.startswith("cooperative") == is_small
    assert first.repeats[0] == (1 if is_small else per_step)


@pytest.mark.parametrize(("hidden", "batches"), [(200, (1,)), (161, (3, 2, 9)), (164, (19, 8))])
def test_a_large_layer_takes_any_number_of_sequences(hidden, batches):
    feeds = [{"x": rand(3, batch, 4)} for batch in batches]
    weights = {"w": rand(1, 4 * hidden, 4) / 2, "r": rand(1, 4 * hidden, hidden) / 16}
    ours = matches(f"y = LSTM<hidden_size={hidden}>(x, w, r)", *feeds, **weights)
    (step,) = (launch for launch in launches(ours) if launch.repeats)
    has_teams = ours.provider.partitions[0].planner.target.has_registers_to_spare
    assert step.name.startswith("recurrent_step") == has_teams
