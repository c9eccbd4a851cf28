"""Readings to rows to scores to alarm events. Time is an argument; nothing here does I/O."""
