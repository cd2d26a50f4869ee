# What a wheel holds: the extension and the command, but not the C++ library. pyproject.toml has this file read
# at the project() call, before the options get their defaults.
set(TILEWRIGHT_BUILD_PYTHON ON CACHE BOOL "Build the Python extension")
set(TILEWRIGHT_BUILD_CANN OFF CACHE BOOL "Build the libraries that offer CANN's C API")
set(TILEWRIGHT_BUILD_SIM OFF CACHE BOOL "Build the Ascend C simulator")
set(TILEWRIGHT_INSTALL OFF CACHE BOOL "Install the library, its headers and its CMake package")
# Forced, because the wheel's folder is a new one each time even when the build folder is kept.
set(TILEWRIGHT_CLI_DESTINATION "${SKBUILD_SCRIPTS_DIR}" CACHE STRING "Where the command is installed" FORCE)
