import pytest

from tests.test_random_graphs import check_graph

pytestmark = pytest.mark.needs_features


@pytest.mark.parametrize(("gpu", "first"), [("xe", 0), ("arc", 15)])
def test_random_graphs(gpu, first, request):
    request.getfixturevalue(gpu)
    assert sum(map(check_graph, range(first, first + 15))) >= 10
