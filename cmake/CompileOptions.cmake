# The language level, warnings and sanitizers of every target of ours.
function(tilewright_compile_options target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  # A parent project's -ffast-math would break NaN handling and compensated sums. Without contraction, a kernel
  # fuses exactly the multiply-adds that it spells out, so that a loop and its tail round alike.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -fno-fast-math -ffp-contract=off)
  if(TILEWRIGHT_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
  if(TILEWRIGHT_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${TILEWRIGHT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_compile_definitions(${target} PRIVATE TILEWRIGHT_SANITIZED)
    target_link_options(${target} PUBLIC -fsanitize=${TILEWRIGHT_SANITIZE})
  endif()
endfunction()
