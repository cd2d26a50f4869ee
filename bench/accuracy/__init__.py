"""Our worst errors beside PyTorch's: what scripts/accuracy writes into docs/accuracy.md."""
