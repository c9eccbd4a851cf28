"""What the tests and benchmarks share: brokers, agents and made-up plants."""
