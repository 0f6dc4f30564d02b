"""Reading the user's model: its outputs, its preprocessing and its structure."""
