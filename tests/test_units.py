import pytest

from dx12lab import InputError
from dx12lab._units import format_bytes, parse_size
from tests.support import GIB, MIB


@pytest.mark.parametrize(
    "text", ["0,500 GiB", "0,5 Go", ".5GB", "536.870.912", "524\u202f288 KiB", "0x2000_0000"]
)
def test_a_size_as_people_write_it(text):
    assert parse_size(text) == GIB // 2


@pytest.mark.parametrize("size", [1500, 1500 * MIB, 3 * MIB // 2, 200 * GIB])
def test_what_is_printed_can_be_given(size):
    assert parse_size(format_bytes(size)) == pytest.approx(size, rel=0.01)


@pytest.mark.parametrize(
    ("text", "problem"),
    [("1.07E+09", "lost digits"), ("512.000", "ambiguous"), ("", "not a number"), ("-1", "range")],
)
def test_a_doubtful_size_is_refused(text, problem):
    with pytest.raises(InputError, match=problem):
        parse_size(text)
