"""Commands that need the trainer. Each module has `add_arguments` and `run`."""
