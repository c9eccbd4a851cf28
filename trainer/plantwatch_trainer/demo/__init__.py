"""A simulated plant, a broker and the real agent, with nothing to set up."""
