"""Fitting soft sensors."""
