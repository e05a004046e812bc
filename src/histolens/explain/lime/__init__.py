"""LIME (Ribeiro, Singh and Guestrin 2016) for images, with error bars."""
