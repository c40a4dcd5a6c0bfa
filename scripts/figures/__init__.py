"""The measurements behind the figures in README.md and docs/, for `scripts/measure_figures.py`."""
