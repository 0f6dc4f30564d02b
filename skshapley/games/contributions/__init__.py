"""Samplers that average marginal contributions."""
