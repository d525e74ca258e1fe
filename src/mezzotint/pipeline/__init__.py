"""From a model's files and a prompt to pictures."""
