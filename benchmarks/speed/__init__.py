"""The speed of every feature, beside its peer and its floor."""
