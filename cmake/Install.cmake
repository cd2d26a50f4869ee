include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tilewright)
install(TARGETS tilewright EXPORT tilewright-targets)
install(DIRECTORY include/tilewright TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT tilewright-targets NAMESPACE tilewright:: DESTINATION ${package_dir})
# The API only grows, so any later release will do.
write_basic_package_version_file(tilewright-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tilewright-config.cmake ${PROJECT_BINARY_DIR}/tilewright-config-version.cmake
        DESTINATION ${package_dir})
