"""Runs `predictor evaluate` with this script's command-line arguments."""

import sys

from predictor.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
