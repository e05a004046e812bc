"""Images, nuclear outlines, stain and the phantom."""
