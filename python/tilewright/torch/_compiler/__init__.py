"""The back end of `torch.compile`: a table from ATen's operators to a Graph's nodes, and what surrounds it."""
