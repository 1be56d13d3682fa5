"""The checks and timings of `make bench-gpu`, which need only torch, torchvision and NumPy."""
