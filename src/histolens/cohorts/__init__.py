"""Which images there are: labels, patients, splits and concept windows."""
