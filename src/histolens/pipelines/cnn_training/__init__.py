"""From labelled patches to a classifier and its quality."""
