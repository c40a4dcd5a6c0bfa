"""The peer systems that peer_benchmark.py compares predictor with, and the comparisons."""
