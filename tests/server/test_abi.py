from pathlib import Path

import pytest

import abi
from tooling.errors import UserError

STOCK = "struct Usage { long hits; long reads; };\n"


def compare(tmp_path, patched):
    for name, text in (("stock", STOCK), ("patched", patched)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "postgres.h").write_text("")
        (tmp_path / name / "usage.h").write_text(text)
    abi.compare([Path("usage.h")], tmp_path / "stock", tmp_path / "patched", tmp_path)


def test_new_types_are_accepted(tmp_path):
    compare(tmp_path, STOCK + "struct Frames { long count; };\n")


@pytest.mark.parametrize("fields", ["hits, reads, frames", "reads, hits"])
def test_another_layout_is_refused(tmp_path, fields):
    with pytest.raises(UserError, match="struct Usage"):
        compare(tmp_path, f"struct Usage {{ long {fields}; }};\n")
