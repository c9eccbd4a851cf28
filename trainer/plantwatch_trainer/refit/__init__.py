"""Scheduled refits that follow drift and never learn a fault. docs/refits.md gives the rules."""
