"""Reuse of results, run records and MLflow tracking."""
