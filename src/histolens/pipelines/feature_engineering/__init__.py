"""From files, or the phantom, to patches, concept windows and features."""
