"""Runs dx12lab from a clone, with nothing but Python installed.

    python run.py lab [FILE]    open the first notebook, or FILE, in JupyterLab
    python run.py test          run the tests; further arguments go to pytest
    python run.py summary FILE  or any other dx12lab command

The first run makes an environment in .venv and installs what the command needs.
"""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Install the package with these extras, unless that was done for this pyproject.toml."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = ENVIRONMENT / f"installed{extras}"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(
        f"Installing dx12lab in {ENVIRONMENT}. This takes a minute or two, once.", file=sys.stderr
    )
    pip = [str(PYTHON), "-m", "pip", "--disable-pip-version-check"]
    try:
        if not PYTHON.exists() or subprocess.call([*pip, "-V"], stdout=subprocess.DEVNULL):
            venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
        subprocess.check_call([*pip, "install", "-e", f".{extras}"], cwd=ROOT, stdout=sys.stderr)
    except subprocess.CalledProcessError:
        sys.exit(f"The install failed; the cause is above. To start afresh, delete {ENVIRONMENT}.")
    stamp.write_text(wanted)


def run(arguments: list[str]) -> int:
    """Run the environment's Python in place of this one, so that Ctrl+C reaches it."""
    os.environ["PATH"] = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", "")])
    if os.name != "nt":
        os.execv(PYTHON, [PYTHON, *arguments])
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([PYTHON, *arguments])


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("dx12lab needs Python 3.11 or later.")
    if not arguments:
        sys.exit(__doc__)
    if arguments[0] != "test":
        install("")
        return run(["-m", "dx12lab", *arguments])
    install("[test]")
    os.chdir(ROOT)
    return run(["-m", "pytest", "-n", "2", "--dist", "loadfile", *arguments[1:]])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
