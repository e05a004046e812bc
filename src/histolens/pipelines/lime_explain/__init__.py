"""From a classifier and images to LIME explanations, with how far to trust them."""
