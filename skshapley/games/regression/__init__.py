"""Samplers that fit the values to evaluated coalitions."""
