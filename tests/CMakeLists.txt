set(TILEWRIGHT_GTEST_SOURCE_DIR "" CACHE PATH "Build GoogleTest from these sources, as a cross-compilation must")
if(TILEWRIGHT_GTEST_SOURCE_DIR)
  set(INSTALL_GTEST OFF)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  add_subdirectory(${TILEWRIGHT_GTEST_SOURCE_DIR} googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest QUIET)
  if(NOT GTest_FOUND)
    message(FATAL_ERROR "Tilewright's tests need GoogleTest: apt-get install libgtest-dev, or conda install gtest.")
  endif()
endif()
include(GoogleTest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp graph/graphs.cpp)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
list(FILTER test_sources EXCLUDE REGEX "/(compat|sim)/[^/]*$")
add_executable(tilewright_tests ${support_sources} ${test_sources})
tilewright_compile_options(tilewright_tests)
target_include_directories(tilewright_tests PRIVATE . ../src)
set_source_files_properties(plan/bank_test.cpp PROPERTIES COMPILE_DEFINITIONS
  TILEWRIGHT_BANK_FIXTURE="${CMAKE_CURRENT_SOURCE_DIR}/plan/bank-version-1.json")
if(CMAKE_CROSSCOMPILING)
  target_compile_definitions(tilewright_tests PRIVATE TILEWRIGHT_TESTS_EMULATED)
endif()
# The tests' own code is mostly set-up, and optimising it hard would only lengthen the build.
target_compile_options(tilewright_tests PRIVATE -O1)
target_link_libraries(tilewright_tests PRIVATE tilewright GTest::gtest_main)

# These only pass arguments and compare, and optimising them would take far longer than they run.
function(tilewright_add_tests_of folder library)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  target_sources(tilewright_tests PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
  target_link_libraries(tilewright_tests PRIVATE ${library})
endfunction()
if(TILEWRIGHT_BUILD_CANN)
  tilewright_add_tests_of(compat tilewright::cann)
endif()
if(TILEWRIGHT_BUILD_SIM)
  tilewright_add_tests_of(sim tilewright::sim)
endif()

if(TILEWRIGHT_WITH_CUDA)
  add_subdirectory(backends/cuda/stand_in)
endif()

# Suites named Slow* need several GiB of memory.
gtest_discover_tests(tilewright_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_FILTER "-Slow*")
add_test(NAME Slow COMMAND tilewright_tests --gtest_filter=Slow*)
set_tests_properties(Slow PROPERTIES LABELS slow)

if(NOT TILEWRIGHT_SANITIZE)
  # The sweeps over strategies are named so.
  foreach(side before after)
    add_test(NAME Guarded.${side} COMMAND tilewright_tests --gtest_brief=1 --gtest_filter=Cpu*.Every*)
    set_tests_properties(Guarded.${side} PROPERTIES ENVIRONMENT TILEWRIGHT_TEST_GUARD=${side} COST 100)
  endforeach()
  foreach(isa IN LISTS TILEWRIGHT_INSTRUCTION_SETS)
    add_test(NAME KernelSymbols.${isa}
      COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${isa} "-DOBJECTS=$<TARGET_OBJECTS:tilewright_${isa}>"
              -P ${CMAKE_CURRENT_SOURCE_DIR}/backends/cpu/kernel_symbols.cmake)
  endforeach()
endif()
