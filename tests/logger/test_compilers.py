"""The header compiles without a warning wherever it can be tried without Windows."""

from tests.logger import programs
from tests.logger.programs import HERE, MINGW, SMALL_ENGINE, compile_with

INTERFACES = HERE / "real_interfaces.cpp"
FUSSY = ("-Wpedantic", "-Wshadow", "-Wconversion", "-fsyntax-only")


def test_microsofts_headers_on_linux_without_exceptions_or_rtti():
    headers = (*programs.windows_stubs(), *programs.microsoft_headers())
    assert compile_with("g++", *headers, *FUSSY, "-fno-exceptions", "-fno-rtti", INTERFACES) == ""


def test_microsofts_headers_for_windows_as_cpp20():
    assert (
        compile_with(MINGW, *programs.microsoft_headers(), *FUSSY, "-std=c++20", INTERFACES) == ""
    )


def test_a_program_links_for_windows(tmp_path):
    compile_with(MINGW, SMALL_ENGINE, "-ld3d12", "-o", tmp_path / "engine.exe")
    assert (tmp_path / "engine.exe").read_bytes().startswith(b"MZ")


def test_the_macro_leaves_nothing_behind():
    options = (*programs.windows_stubs(), *programs.microsoft_headers(), "-E", "-P", INTERFACES)
    assert "namespace dx12lab" in compile_with("g++", *options)
    disabled = compile_with("g++", "-DDX12LAB_DISABLE", *options)
    assert "dx12lab" not in disabled
    assert "memory.jsonl" not in disabled
