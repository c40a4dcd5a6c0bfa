"""Runs `predictor-worker` under `python -m`, which works wherever its console script was installed."""

from predictor.serve.switchify import main

if __name__ == "__main__":
    main()
