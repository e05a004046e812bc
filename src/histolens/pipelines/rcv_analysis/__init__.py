"""From a classifier and concept windows to concept scores and verdicts."""
