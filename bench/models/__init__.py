"""Whole PyTorch models, with and without `tilewright.torch`."""
