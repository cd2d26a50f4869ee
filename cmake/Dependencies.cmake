# Finds a library that is used through its headers alone, and makes the target `tilewright_<name>` for it.
# If it is missing, the message names the package to install.
function(tilewright_find_headers name header debian_package conda_package)
  string(TOUPPER "TILEWRIGHT_${name}_INCLUDE_DIR" directory)
  find_path(${directory} ${header} DOC "The folder that holds ${header}")
  if(NOT ${directory})
    message(FATAL_ERROR
      "Tilewright needs the headers of ${name}, but ${header} was not found.\n"
      "  Debian, Ubuntu:  apt-get install ${debian_package}\n"
      "  conda-forge:     conda install ${conda_package}\n"
      "  Elsewhere:       -D${directory}=<the folder that holds ${header}>")
  endif()
  add_library(tilewright_${name} INTERFACE)
  target_include_directories(tilewright_${name} SYSTEM INTERFACE ${${directory}})
endfunction()
