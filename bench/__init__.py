"""Tilewright's benchmark. Run it as scripts/bench; docs/performance.md gives the method."""
