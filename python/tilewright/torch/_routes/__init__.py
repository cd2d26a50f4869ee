"""A file for each family of PyTorch's operators that we stand in for."""

from tilewright.torch._routes import conv, copy, fft, group_norm, lp_norm, max_pool, pad, softmax

ROUTES = [
    route for family in (conv, copy, fft, group_norm, lp_norm, max_pool, pad, softmax) for route in family.ROUTES
]
