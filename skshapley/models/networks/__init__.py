"""Neural networks: calling them, reading them as layers, and passes through those layers."""
