"""The artifact and the scoring maths, shared by agent and trainer."""
