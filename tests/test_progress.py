"""Progress is shown to a person, and never lands in a script's output."""

import io
import sys
from types import SimpleNamespace

import ipykernel  # noqa: F401 (as in a script that imports the widgets)
import IPython
import numba
import pytest

from dx12lab import _kernels
from dx12lab._progress import progress_bar


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(total):
    with progress_bar("Working", total, "frame") as bar:
        bar.refresh()


def test_a_script_whose_output_is_piped_shows_nothing(capsys):
    shown(10)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("total", "text"), [(60, "0/60 "), (10**10, "/10.0G ")])
def test_a_terminal_gets_readable_counts(monkeypatch, capsys, total, text):
    monkeypatch.setattr(sys, "stderr", Terminal())
    shown(total)
    assert text in sys.stderr.getvalue()
    assert not capsys.readouterr().out


def test_a_notebook_gets_it_as_ordinary_output(monkeypatch, capsys):
    monkeypatch.setattr(IPython, "get_ipython", lambda: SimpleNamespace(kernel=object()))
    shown(10)
    output = capsys.readouterr()
    assert ("Working" in output.out, output.err) == (True, "")


def test_a_kernel_says_that_it_is_compiling(monkeypatch):
    def twice(number):
        return 2 * number

    monkeypatch.setattr(sys, "stderr", Terminal())
    assert numba.njit(twice)(2) == 4
    assert not sys.stderr.getvalue()  # a user's own code is not ours to speak of
    twice.__module__ = _kernels.__name__
    assert numba.njit(twice)(2) == 4
    assert "Compiling" in sys.stderr.getvalue()
