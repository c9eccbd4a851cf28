"""Setting an agent up against a broker: what `init` and `check` do."""
