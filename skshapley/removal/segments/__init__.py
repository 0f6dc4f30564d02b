"""Removing pieces of one text or image. No background is needed, and inputs differ in pieces."""
