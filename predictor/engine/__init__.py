"""The inference engine: a Llama model whose batch rows share one tree-structured pool of KV cells."""
