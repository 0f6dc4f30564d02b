"""CatBoost: its binary format, its reader, and exact values of its combinations of categories."""
