from functools import partialmethod

import pytest

from everybuild.plan.policy import CoverPolicy


@pytest.fixture
def thresholds(monkeypatch):
    """Give other defaults to each `CoverPolicy` that is made from now on, such as the one of a check."""
    return lambda **fields: monkeypatch.setattr(CoverPolicy, "__init__", partialmethod(CoverPolicy.__init__, **fields))
