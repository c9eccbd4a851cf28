"""The running agent: assets, the broker and the disk, joined by one loop."""
