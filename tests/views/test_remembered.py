import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastiht._views.remembered import RememberedColumns
from fastiht.designs import as_design
from tests.designs.kinds import WithColumns


@pytest.mark.parametrize("room", [0, 7, 30])
def test_remembered_columns_are_read_once_while_there_is_room(monkeypatch, room):
    monkeypatch.setattr("fastiht._views.remembered._MOST_ENTRIES", 10 * room)
    generator, read = np.random.default_rng(0), []
    X = generator.standard_normal((10, 30))
    design = WithColumns(X)
    design.columns = lambda indices: read.extend(indices) or X[:, indices]
    source, out = RememberedColumns(as_design(design)), np.empty((5, 10))
    for _ in range(40):
        indices, (center, scale) = generator.permutation(30)[:5], generator.normal(size=(2, 5))
        source.gather(indices, center, scale, out)
        assert_allclose(out.T, (X[:, indices] - center) * scale)
    assert (len(read) == 30) == (room == 30)
