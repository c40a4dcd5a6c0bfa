"""Everything that depends on the language. Each language's data files are in `data/<code>/`."""
