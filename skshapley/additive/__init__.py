"""Models that are sums of terms with few features each: reading them, and their exact values."""
