"""Commands that need the agent alone. Each module has `add_arguments` and `run`."""
