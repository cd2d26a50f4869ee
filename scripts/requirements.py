"""Prints the requirements of "build", or of a group of optional dependencies, from pyproject.toml: one a line."""

import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
groups = {"build": settings["build-system"]["requires"], **settings["project"]["optional-dependencies"]}
print("\n".join(groups[sys.argv[1]]))
