"""Fitting, validation, export and refits."""
