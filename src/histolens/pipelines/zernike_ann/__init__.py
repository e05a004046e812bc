"""From Zernike features to a small network, and the truth about how well it does."""
