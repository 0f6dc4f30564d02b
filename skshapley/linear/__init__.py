"""Linear models: their reader, and their closed forms."""
