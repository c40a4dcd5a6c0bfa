"""A regular package, or the top-level `tests` that spylls installs would shadow this folder."""
