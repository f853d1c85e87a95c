"""Programs that run the frame code outside a server."""

from pathlib import Path

from tooling.process import Command

HERE = Path(__file__).parent
TESTS = "src/test/modules/test_tempfile"
_FRAME_CODE = ("codec.c", "frame.c", "planes.c", "planes_pack.c")


def arguments(source: Path, built: Path) -> Command:
    """What every program is made from. Unused functions are dropped, with all that they call."""
    return [
        *("-O2", "-Wall", "-Werror", "-D_GNU_SOURCE", "-fno-strict-aliasing"),
        *("-ffunction-sections", "-Wl,--gc-sections"),
        *(f"-I{path}" for path in (built / "src/include", source / "src/include", source / TESTS)),
        *("-include", HERE / "standalone.h"),
        HERE / "backend.c",  # Of two weak definitions, the first counts.
        source / TESTS / "test_tempfile.c",
        *(source / "src/backend/storage/tempcompress" / name for name in _FRAME_CODE),
        built / "src/common/libpgcommon_srv.a",
        built / "src/port/libpgport_srv.a",
        "-lm",
    ]
