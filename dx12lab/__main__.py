"""`python -m dx12lab` runs the command line."""

from dx12lab.cli.main import main

if __name__ == "__main__":
    main()
