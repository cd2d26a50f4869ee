find_package(Threads REQUIRED)
tilewright_find_headers(Highway hwy/highway.h libhwy-dev libhwy)
tilewright_find_headers(nlohmann_json nlohmann/json.hpp nlohmann-json3-dev nlohmann_json)

# Files named *kernels.cpp are compiled once per instruction set; all others once, for the baseline.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/backends/ascend/(device/[^/]*|simulated\\.cpp)$")
list(FILTER sources EXCLUDE REGEX "/backends/cuda/")
set(kernel_sources ${sources})
list(FILTER sources EXCLUDE REGEX "kernels\\.cpp$")
list(FILTER kernel_sources INCLUDE REGEX "kernels\\.cpp$")

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(possible_sets sse4 avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(possible_sets neon)
else()
  message(FATAL_ERROR "Tilewright runs on x86-64 and 64-bit Arm, not on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()
set(TILEWRIGHT_INSTRUCTION_SETS "${possible_sets}" CACHE STRING "The instruction sets to compile kernels for")
set(flags_sse4 -march=x86-64-v2)
set(flags_avx2 -march=x86-64-v3)
set(flags_avx512 -march=x86-64-v4)
set(flags_neon -march=armv8-a+crypto)  # Highway 1.0 marks its functions so; we use no such instruction.
foreach(isa IN LISTS TILEWRIGHT_INSTRUCTION_SETS)
  if(NOT isa IN_LIST possible_sets)
    message(FATAL_ERROR "TILEWRIGHT_INSTRUCTION_SETS names '${isa}', but must be out of: ${possible_sets}.")
  endif()
endforeach()

# The catalog has the operators of every file in api/operators.
file(GLOB families CONFIGURE_DEPENDS api/operators/*.cpp)
list(TRANSFORM families REPLACE ".*/(.*)\\.cpp$" "\\1()")
list(JOIN families ", " family_calls)
list(JOIN families ";\nstd::vector<Operator> " family_declarations)
configure_file(api/families.cpp.in families.cpp @ONLY)

add_library(tilewright ${sources} ${CMAKE_CURRENT_BINARY_DIR}/families.cpp)
add_library(tilewright::tilewright ALIAS tilewright)

set(kernel_optimisation -O3)
if(TILEWRIGHT_SANITIZE)
  set(kernel_optimisation -Og)  # -O1 takes four times as long on unrolled, instrumented loops.
endif()

set(compiled_sets "")
foreach(isa IN LISTS possible_sets)
  if(NOT isa IN_LIST TILEWRIGHT_INSTRUCTION_SETS)
    continue()
  endif()
  list(APPEND compiled_sets tilewright::InstructionSet::${isa})
  add_library(tilewright_${isa} OBJECT ${kernel_sources})
  tilewright_compile_options(tilewright_${isa})
  # Always optimised: an inline function left out of line here could be linked into code for a lesser CPU.
  target_compile_options(tilewright_${isa} PRIVATE ${flags_${isa}} ${kernel_optimisation})
  # Kernels run with floating-point traps masked; saying so lets loops with comparisons be vectorised.
  target_compile_options(tilewright_${isa} PRIVATE -fno-trapping-math)
  # A short loop's speed depends on where it lies in a cache line, which must not change with the order of linking.
  target_compile_options(tilewright_${isa} PRIVATE -falign-functions=64)
  target_compile_definitions(tilewright_${isa} PRIVATE TILEWRIGHT_ISA=${isa})
  target_include_directories(tilewright_${isa} PRIVATE . ../include)
  target_link_libraries(tilewright_${isa} PRIVATE tilewright_Highway)
  target_sources(tilewright PRIVATE $<TARGET_OBJECTS:tilewright_${isa}>)
endforeach()
list(JOIN compiled_sets "," compiled_sets)

add_subdirectory(backends/ascend)
if(TILEWRIGHT_WITH_CUDA)
  add_subdirectory(backends/cuda)
endif()

tilewright_compile_options(tilewright)
target_compile_features(tilewright PUBLIC cxx_std_20)
target_compile_definitions(tilewright PRIVATE
  TILEWRIGHT_VERSION="${PROJECT_VERSION}" TILEWRIGHT_COMPILED_INSTRUCTION_SETS=${compiled_sets})
target_include_directories(tilewright
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE .)
target_link_libraries(tilewright PRIVATE Threads::Threads ${CMAKE_DL_LIBS} $<BUILD_INTERFACE:tilewright_nlohmann_json>)
set_target_properties(tilewright PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(BUILD_SHARED_LIBS AND NOT APPLE)
  # The pool's threads sleep inside the library, so it must never be unloaded.
  target_link_options(tilewright PRIVATE LINKER:-z,nodelete)
endif()
