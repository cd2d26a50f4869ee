# A folder of its own, like CANN's API, so that kernel_operator.h never shadows the vendor's.
set(home ${CMAKE_INSTALL_LIBDIR}/tilewright-sim)

file(GLOB sources CONFIGURE_DEPENDS calls/*.cpp host/*.cpp machine/*.cpp)
add_library(tilewright_sim SHARED ${sources} ../src/core/number_formats.cpp)
add_library(tilewright::sim ALIAS tilewright_sim)
tilewright_compile_options(tilewright_sim)
target_compile_features(tilewright_sim PUBLIC cxx_std_20)
target_compile_options(tilewright_sim PRIVATE $<$<CONFIG:Release>:-O2> -fno-semantic-interposition)
target_include_directories(tilewright_sim PRIVATE . ../compat ../src ../include
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${home}/include>)
find_package(Threads REQUIRED)
target_link_libraries(tilewright_sim PUBLIC tilewright_acl PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# It leaves an exit handler behind, and its calls to itself need no indirection.
target_link_options(tilewright_sim PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
set_target_properties(tilewright_sim PROPERTIES EXPORT_NAME sim SOVERSION ${PROJECT_VERSION}
  INSTALL_RPATH "$ORIGIN/../../tilewright-cann/lib64")

add_executable(tilewright_ascendc driver/main.cpp driver/rewrite.cpp)
tilewright_compile_options(tilewright_ascendc)
target_include_directories(tilewright_ascendc PRIVATE .)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE path)
target_compile_definitions(tilewright_ascendc PRIVATE TILEWRIGHT_LIBRARIES_FROM_PROGRAMS="${path}")
set_target_properties(tilewright_ascendc PROPERTIES OUTPUT_NAME tilewright-ascendc)

if(TILEWRIGHT_INSTALL)
  install(TARGETS tilewright_sim EXPORT tilewright-targets LIBRARY DESTINATION ${home}/lib64)
  install(TARGETS tilewright_ascendc)
  install(DIRECTORY include DESTINATION ${home})
  configure_file(tilewright-sim.pc.in tilewright-sim.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tilewright-sim.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
