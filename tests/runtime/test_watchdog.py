"""Long launches go in pieces. The device's pace is simulated, so no test depends on a clock."""

import dataclasses
import itertools
import types

import onnxruntime as ort
import pytest

from armnn_ep.runtime.devices import select_device
from armnn_ep.runtime.native import library
from armnn_ep.runtime.replay.watchdog import WatchdogBudget, guess_budget
from armnn_ep.targets.generic import Generic
from tests.support import (
    assert_close,
    assert_matches,
    on_opencl,
    plans,
    rand,
    untyped,
)

FEEDS = {"x": rand(1000, 1001)}
RELU = untyped("y = Relu(x)", FEEDS, dynamic=False)
WORK = 16 * 2 * FEEDS["x"].nbytes  # as replay.c counts it


@pytest.fixture
def device(replace, monkeypatch):
    """Records each launch's range of work-groups, and lets time pass only for those."""
    state = types.SimpleNamespace(ranges=[], now=0.0, seconds_per_group=1e-9, options=None)

    def launch(original, queue, kernel, rank, offset, items, size, *rest):
        first, count = offset[0] // size[0] if offset else 0, items[0] // size[0]
        state.ranges.append(range(first, first + count))
        state.now += count * state.seconds_per_group
        if state.options:
            state.options.terminate = True
        return original(queue, kernel, rank, offset, items, size, *rest)

    def guess(work_per_chunk, busy_items=1):
        budget = WatchdogBudget(work_per_chunk, busy_items)
        monkeypatch.setattr("armnn_ep.engine.session_state.guess_budget", lambda *_: budget)

    replace("clEnqueueNDRangeKernel", launch)
    replace("replay_seconds", lambda _: state.now, library)
    state.guess = guess
    return state


def pieces(device, ours):
    """Of one more run of RELU, which they must cover once."""
    device.ranges.clear()
    assert_close(ours.session.run(None, FEEDS)[0], FEEDS["x"].clip(0))
    assert all(a.stop == b.start for a, b in itertools.pairwise(device.ranges))
    return [len(each) for each in device.ranges]


def groups_of_relu(device):
    (groups,) = pieces(device, on_opencl(RELU, target="generic"))
    return groups


def test_on_a_slow_device_no_piece_takes_over_a_tenth_of_a_second(device):
    groups = groups_of_relu(device)
    device.seconds_per_group = 2 / groups
    device.guess(WORK / 100)
    ours = on_opencl(RELU, target="generic")
    first, second = pieces(device, ours), pieces(device, ours)
    assert sum(first) == sum(second) == groups and first[0] <= groups / 100
    assert max(first + second) * device.seconds_per_group <= 0.1
    assert len(second) <= 21


def test_a_guess_that_was_too_bold_costs_one_long_piece(device):
    device.seconds_per_group = 2 / groups_of_relu(device)
    device.guess(WORK / 4)
    first, *rest = pieces(device, on_opencl(RELU, target="generic"))
    assert max(rest) * device.seconds_per_group <= 0.1 < first * device.seconds_per_group


@pytest.mark.parametrize("shortfall", [1.01, 3, 5.2, 100, 1e6])
def test_a_fast_device_splits_only_in_its_first_run(shortfall, device):
    device.guess(WORK / shortfall)
    ours = on_opencl(RELU, target="generic")
    assert 1 < len(pieces(device, ours)) < 10
    assert len(pieces(device, ours)) == 1


def test_no_piece_leaves_the_device_partly_idle(device):
    groups = groups_of_relu(device)
    device.seconds_per_group = 1
    (launch,) = plans(on_opencl(RELU, target="generic"))[0].launches
    device.guess(1, busy_items=groups * launch.group_size * 2 // 7)
    found = pieces(device, on_opencl(RELU, target="generic"))
    assert len(found) == 3 and min(found) == groups // 3


def test_a_merged_launch_goes_whole(device, monkeypatch):
    def merge(self, kernels, single, program):
        return [dataclasses.replace(each, stages=(each,)) for each in single]

    monkeypatch.setattr(Generic, "merge_launches", merge)
    device.guess(1)
    assert len(pieces(device, on_opencl(RELU, target="generic"))) == 1


def assert_stops_after_one_launch(device, ours, feeds):
    device.options = ort.RunOptions()
    device.options.log_severity_level = 4
    with pytest.raises(Exception, match="armnn_ep: exiting due to the terminate flag"):
        ours.session.run(None, feeds, device.options)
    assert len(device.ranges) == 1


def test_terminate_acts_between_pieces(device):
    device.guess(WORK / 100)
    assert_stops_after_one_launch(device, ours := on_opencl(RELU, target="generic"), FEEDS)
    assert len(pieces(device, ours)) > 1


@pytest.mark.skipif(not select_device(None).is_pocl_cpu, reason="others build before they launch")
@pytest.mark.parametrize(
    "body",
    [
        "y = MatMul(x, w)",
        "y = Softmax(x)",
        "a = MatMul(x, w) b = MatMul(z, w) y = Concat<axis=0>(a, b)",
        "t = Transpose<perm=[0,2,1]>(z) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, z)",
    ],
)
def test_kernels_are_right_a_group_at_a_time(body, device, every_schedule):
    device.seconds_per_group = 1
    device.guess(1)
    feeds = {"x": rand(3, 150, 32) / 4, "z": rand(3, 150, 32, seed=1)}
    ours = assert_matches(untyped(body, feeds, w=rand(32, 40)), feeds)
    launches = plans(ours)[0].launches
    assert len(device.ranges) > len(launches)
    megakernels = [launch for launch in launches if launch.stages]  # They go whole.
    assert sum(len(each) > 1 for each in device.ranges) == len(megakernels)


def test_the_first_guess_is_cautious_on_a_board_and_splits_little_on_a_large_gpu():
    def guess(units, lanes, megahertz):
        info = types.SimpleNamespace(kind="gpu", compute_units=units)
        device = types.SimpleNamespace(info=info, megahertz=megahertz)
        return guess_budget(device, lanes, 1).work_per_chunk

    assert 1e9 < guess(4, 64, 0) < guess(4, 64, 1000) < 0.1 * 470e9 / 10  # a Mali-G610
    assert guess(132, 128, 1980) > 2 * 4096**3  # an H100
