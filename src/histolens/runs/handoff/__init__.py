"""Passing runs between people, and clearing old ones away."""
