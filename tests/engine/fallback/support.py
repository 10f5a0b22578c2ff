from contextlib import contextmanager

import armnn_ep
from tests.support import assert_close, on_cpu


@contextmanager
def answered(on_device=0, on_cpu=0):
    before = armnn_ep.run_counts()
    yield
    after = armnn_ep.run_counts()
    assert (after.on_device - before.on_device, after.on_cpu - before.on_cpu) == (on_device, on_cpu)


def assert_answers(ours, proto, feeds, **counts):
    with answered(**counts):
        outputs = ours.session.run(None, feeds)
    for actual, expected in zip(outputs, on_cpu(proto).run(None, feeds), strict=True):
        assert_close(actual, expected)
