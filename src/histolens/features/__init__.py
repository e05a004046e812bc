"""Numbers measured on images."""
