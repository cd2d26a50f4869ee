# Installed as CANN is, with include/ and lib64/, but in a folder of its own, so that it never shadows a real one.
set(home ${CMAKE_INSTALL_LIBDIR}/tilewright-cann)

# tilewright_compat_library(<name> <the names under which CANN's clients link it>...)
# These are always shared: their handles must mean the same to every library of a program.
function(tilewright_compat_library name)
  set(target tilewright_${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(${target} SHARED ${sources})
  add_library(tilewright::${name} ALIAS ${target})
  tilewright_compile_options(${target})
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
  target_include_directories(${target} PRIVATE .
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/${name}/include> $<INSTALL_INTERFACE:${home}/include>)
  # Never unloaded, for they leave fork handlers and sleeping threads behind.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} SOVERSION ${PROJECT_VERSION_MAJOR}
    INSTALL_RPATH "$ORIGIN$<$<BOOL:${BUILD_SHARED_LIBS}>::$ORIGIN/../..>")
  if(NOT TILEWRIGHT_INSTALL)
    return()
  endif()
  install(TARGETS ${target} EXPORT tilewright-targets LIBRARY DESTINATION ${home}/lib64)
  install(DIRECTORY ${name}/include DESTINATION ${home})
  foreach(alias IN LISTS ARGN)
    set(link ${CMAKE_CURRENT_BINARY_DIR}/links/lib${alias}.so)
    file(CREATE_LINK lib${target}.so.${PROJECT_VERSION_MAJOR} ${link} SYMBOLIC)
    install(FILES ${link} DESTINATION ${home}/lib64)
  endforeach()
endfunction()

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/links)
find_package(Threads REQUIRED)

tilewright_compat_library(acl ascendcl)
target_link_libraries(tilewright_acl PRIVATE Threads::Threads)

if(NOT TILEWRIGHT_BUILD_CANN)
  return()
endif()

tilewright_compat_library(cann nnopbase opapi opapi_nn opapi_math asdsip cann_ops_fft)
target_link_libraries(tilewright_cann PUBLIC tilewright_acl PRIVATE tilewright)
# Some programs leave the folder out of an operator's #include.
target_include_directories(tilewright_cann INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/cann/include/aclnnop> $<INSTALL_INTERFACE:${home}/include/aclnnop>)
# Only CANN's names are exported, so a program may also link the C++ library.
set_target_properties(tilewright_cann PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_options(tilewright_cann PRIVATE LINKER:--exclude-libs,ALL)

if(TILEWRIGHT_INSTALL)
  configure_file(tilewright-cann.pc.in tilewright-cann.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tilewright-cann.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
