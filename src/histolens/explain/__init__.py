"""Concept vectors and their statistics."""
