"""The branch-and-bound beam search that turns token probabilities into words; see docs/search.md."""
