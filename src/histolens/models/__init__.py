"""Classifiers, their training and their quality."""
