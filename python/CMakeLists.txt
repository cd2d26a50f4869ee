find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_Development.Module_FOUND)
  message(FATAL_ERROR
    "Tilewright's Python package needs Python 3.10 or later and its headers, but Python.h was not found.\n"
    "  Debian, Ubuntu:  apt-get install python3-dev\n"
    "  conda-forge:     conda install python")
endif()

# Asks the interpreter where one of its packages keeps its build files.
function(tilewright_ask_python result package expression)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import ${package}; print(${expression})"
                  OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR
      "Tilewright's Python package needs ${package} to build, but it could not be imported.\n"
      "  ${Python_EXECUTABLE} -m pip install ${package}")
  endif()
  set(${result} "${answer}" PARENT_SCOPE)
endfunction()

tilewright_ask_python(numpy_include_dir numpy "numpy.get_include()")
tilewright_ask_python(nanobind_DIR nanobind "nanobind.cmake_dir()")
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS
  extension/aligned_allocator.cpp
  extension/array.cpp
  extension/bound_operator.cpp
  extension/bound_plan.cpp
  extension/constant_weight.cpp
  extension/direct_call.cpp
  extension/dlpack.cpp
  extension/errors.cpp
  extension/expr.cpp
  extension/gpu_memory.cpp
  extension/graph.cpp
  extension/input_names.cpp
  extension/module.cpp
  extension/numpy_arrays.cpp
  extension/operand.cpp
  extension/options.cpp
  extension/outputs.cpp
  extension/plan_type.cpp
  extension/scalars.cpp
  extension/torch_tensors.cpp
  extension/torch_threads.cpp)
tilewright_compile_options(_native)
target_include_directories(_native SYSTEM PRIVATE ${numpy_include_dir})
target_link_libraries(_native PRIVATE tilewright::tilewright ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Calls into the library then skip the linker's table, and cannot reach another copy of it in the process.
  target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
  target_sources(_native PRIVATE extension/thread_exit.cpp)
  target_link_options(_native PRIVATE LINKER:--wrap=__gxx_personality_v0)
endif()

if(TILEWRIGHT_WITH_CUDA)
  # pip puts cuBLASLt and cuFFT in these folders of site-packages, where the loader would not look. CUDA 12's wheels
  # have a folder each, and later ones share one. The command is installed in the environment's bin.
  set(site_packages_from_bin ../lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages)
  foreach(folder cu${TILEWRIGHT_CUDA_MAJOR} cublas cufft)
    set_property(TARGET _native APPEND PROPERTY INSTALL_RPATH $ORIGIN/../nvidia/${folder}/lib)
    if(TILEWRIGHT_BUILD_CLI)
      set_property(TARGET tilewright_cli APPEND PROPERTY INSTALL_RPATH
                   $ORIGIN/${site_packages_from_bin}/nvidia/${folder}/lib)
    endif()
  endforeach()
  # The newer kind of run path would hide the interpreter's own, through which conda's libstdc++ is found.
  target_link_options(_native PRIVATE LINKER:--disable-new-dtags)
endif()

install(TARGETS _native LIBRARY DESTINATION tilewright)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC would copy each shape of a few axes by a call of memmove, which is a tenth of a tiny call's time.
  set_source_files_properties(extension/direct_call.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-loop-distribute-patterns)
endif()
