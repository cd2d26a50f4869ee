"""Whole PyTorch models, on Tilewright and on other engines."""
