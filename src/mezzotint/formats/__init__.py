"""The files that mezzotint reads and writes: models in, GGUF and PNG out."""
