"""Fitting the monitor."""
