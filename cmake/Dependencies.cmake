find_package(Threads REQUIRED)

# Finds a library that Lamina uses through its headers alone, so that nothing is needed at run
# time and one copy serves every architecture. Only the library's own folder is exposed: a cross
# compiler must not see the rest of the host's /usr/include.
function(lamina_header_library name folder header package)
  find_path(LAMINA_${name}_INCLUDE ${folder}/${header} NO_CMAKE_FIND_ROOT_PATH
            PATHS /usr/include /usr/local/include)
  if(NOT LAMINA_${name}_INCLUDE)
    message(FATAL_ERROR "${folder}/${header} is missing. Install ${package}, or run `make setup`.")
  endif()
  set(exposed ${PROJECT_BINARY_DIR}/third_party/${name})
  file(MAKE_DIRECTORY ${exposed})
  file(CREATE_LINK ${LAMINA_${name}_INCLUDE}/${folder} ${exposed}/${folder} SYMBOLIC)
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::${name} INTERFACE ${exposed})
endfunction()

# Adds the archives after `package` to deps::NAME, so that neither the command nor the wheel needs a
# shared library for it. Unless it is also a header library, it has the header NAME.h.
function(lamina_static_library name package)
  if(NOT TARGET deps::${name})
    find_path(LAMINA_${name}_INCLUDE ${name}.h)
    if(NOT LAMINA_${name}_INCLUDE)
      message(FATAL_ERROR "${name}.h is missing. Install ${package}, or run `make setup`.")
    endif()
    add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(deps::${name} INTERFACE ${LAMINA_${name}_INCLUDE})
  endif()
  foreach(archive IN LISTS ARGN)
    find_library(LAMINA_${archive}_LIBRARY lib${archive}.a)
    if(NOT LAMINA_${archive}_LIBRARY)
      message(FATAL_ERROR "lib${archive}.a is missing. Install ${package}, or run `make setup`.")
    endif()
    target_link_libraries(deps::${name} INTERFACE ${LAMINA_${archive}_LIBRARY})
  endforeach()
endfunction()

# Sets `result` to the number that one of the headers after `macro` defines it as.
function(lamina_header_number result folder macro)
  foreach(header IN LISTS ARGN)
    if(EXISTS ${folder}/${header})
      file(STRINGS ${folder}/${header} line REGEX "^#define ${macro} +[0-9]+")
      if(line MATCHES " ([0-9]+)")
        set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
      endif()
    endif()
  endforeach()
endfunction()

lamina_header_library(fmt fmt core.h libfmt-dev)
if(NOT LAMINA_HOST)
  # A device prints no such numbers and uses no locale, so a cut-down runtime need not hold the code.
  target_compile_definitions(deps::fmt INTERFACE FMT_USE_LONG_DOUBLE=0 FMT_USE_INT128=0
                             FMT_STATIC_THOUSANDS_SEPARATOR=0)
endif()
# base/format.cc compiles fmt once, through internals that changed in version 10. Later versions are
# used header-only, which builds more slowly. Their core.h may lack fmt::format, and they deprecate
# the only way in which version 9 gives the text of a format string.
lamina_header_number(fmt_version ${LAMINA_fmt_INCLUDE}/fmt FMT_VERSION core.h base.h)
if(fmt_version GREATER_EQUAL 100000)
  target_compile_definitions(deps::fmt INTERFACE FMT_HEADER_ONLY)
  target_compile_options(deps::fmt INTERFACE "SHELL:-include fmt/format.h" -Wno-deprecated-declarations)
endif()
lamina_header_library(fast_float fast_float fast_float.h libfast-float-dev)
lamina_header_library(highway hwy highway.h libhwy-dev)
lamina_header_library(flatbuffers flatbuffers flatbuffers.h libflatbuffers-dev)
lamina_header_library(opencl CL cl.h opencl-c-headers)
if(LAMINA_HOST)
  lamina_header_library(protozero protozero pbf_reader.hpp libprotozero-dev)
  lamina_header_library(json nlohmann json.hpp nlohmann-json3-dev)
endif()
lamina_header_library(utfcpp utf8cpp utf8.h libutfcpp-dev)
lamina_header_library(cli11 CLI CLI.hpp libcli11-dev)
