"""PyTorch extensions: run the real setup.py as on a machine with a GPU, and record what it would compile."""
