# The linker keeps one copy of each inline function. If a kernel file left one out of line under a name that other
# files use too, code for a wide instruction set could run on a CPU without it.
execute_process(COMMAND ${NM} --demangle --defined-only --extern-only ${OBJECTS}
  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]*" functions "${listing}")
if(NOT functions MATCHES "::compiled<")
  message(FATAL_ERROR "No kernel tables in ${OBJECTS}")
endif()
# An old nm cannot demangle all that a new Clang writes.
list(FILTER functions EXCLUDE REGEX " _ZN10tilewright3cpu[0-9]${ISA}")
list(FILTER functions EXCLUDE REGEX "::compiled<|tilewright::cpu::${ISA}::|hwy::N_|__clang_call_terminate")
if(functions)
  list(JOIN functions "\n" functions)
  message(FATAL_ERROR "The ${ISA} kernels define functions that other files may share:\n${functions}")
endif()
