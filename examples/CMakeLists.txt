# A project of its own, as yours would be:
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=<where Tilewright is installed>
#   cmake --build build/examples && ctest --test-dir build/examples
cmake_minimum_required(VERSION 3.22)
project(tilewright_examples LANGUAGES CXX)

find_package(tilewright 0.1 REQUIRED)
find_package(Threads REQUIRED)

enable_testing()
foreach(example one_shot plan_once host_executor)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE tilewright::tilewright)
  add_test(NAME ${example} COMMAND ${example})
endforeach()
# This one starts threads of its own.
target_link_libraries(host_executor PRIVATE Threads::Threads)

# Programs for CANN, which know nothing of Tilewright.
if(TARGET tilewright::cann)
  foreach(example pooling_gradient transposed_convolution fft)
    add_executable(cann_${example} cann/${example}.cpp)
    target_link_libraries(cann_${example} PRIVATE tilewright::cann)
    add_test(NAME cann_${example} COMMAND cann_${example})
  endforeach()
endif()

if(TARGET tilewright::sim)
  add_executable(ascendc_add ascendc/add.cpp)
  target_link_libraries(ascendc_add PRIVATE tilewright::sim)
  add_test(NAME ascendc_add COMMAND ascendc_add)
endif()
