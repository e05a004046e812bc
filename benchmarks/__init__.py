"""Speed benchmarks and validation studies. Run each as ``python -m benchmarks.NAME``."""
