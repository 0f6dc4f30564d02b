"""One module per public method."""
