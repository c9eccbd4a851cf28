"""The outside world: broker, disk, systemd and HTTP."""
