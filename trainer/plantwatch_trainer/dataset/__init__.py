"""From tables of readings to aligned rows: for scoring, and as history to fit on."""
