"""Catalog dataset types."""
