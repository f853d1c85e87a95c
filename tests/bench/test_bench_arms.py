"""Which methods run on which build."""

from types import SimpleNamespace

import pytest

from bench.running.runner import choose_arms
from tooling.errors import UserError

STOCK = SimpleNamespace(label="stock", methods=[])
PATCHED = SimpleNamespace(label="new", methods=["none", "lz4"])


@pytest.mark.parametrize(
    ("servers", "wanted", "arms"),
    [
        ([PATCHED], None, "new none, new lz4"),
        ([STOCK], ["none"], "stock none"),
        ([STOCK, PATCHED], None, "stock none, new none, new lz4"),
    ],
)
def test_each_build_runs_the_methods_that_it_has(servers, wanted, arms):
    assert ", ".join(map(str, choose_arms(servers, wanted))) == arms


@pytest.mark.parametrize(
    ("servers", "wanted", "message"),
    [
        ([PATCHED], ["zstd"], "lacks the method zstd; it has none, lz4"),
        ([STOCK], None, "built without the patches"),
        ([STOCK, PATCHED], ["lz4"], "the build stock has none of the methods"),
    ],
)
def test_refusal(servers, wanted, message):
    with pytest.raises(UserError, match=message):
        choose_arms(servers, wanted)
