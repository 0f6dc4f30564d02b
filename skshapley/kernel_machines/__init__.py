"""Kernel machines whose kernel is a product over the columns, or a sum of such products."""
