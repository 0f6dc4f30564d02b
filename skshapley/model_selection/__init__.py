"""Cross-validated explanations, stability studies and budget searches."""
