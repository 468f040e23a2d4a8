# lamina_library(NAME [DEPENDS folder...] [LINKS folder...] [USES third-party-target...]
#                [EXCLUDE regex] [SMALL])
#
# Makes the static library lamina_NAME from every source below the current folder. DEPENDS names all
# the folders whose headers it includes, and the test `layers` holds it to that. LINKS names those
# that it reaches only through public headers. Both must come before it. SMALL says that on a
# device little of a run's time is spent in it, so that there it is optimised for size.
function(lamina_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SMALL" "EXCLUDE" "DEPENDS;LINKS;USES")
  set(needed)
  foreach(folder IN LISTS arg_DEPENDS arg_LINKS)
    if(NOT TARGET lamina_${folder})
      message(FATAL_ERROR "${name} depends on ${folder}, which is not among the folders before it")
    endif()
    list(APPEND needed lamina_${folder})
  endforeach()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${arg_EXCLUDE}")
  endif()
  add_library(lamina_${name} STATIC ${sources})
  target_include_directories(lamina_${name} PUBLIC
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(lamina_${name} PUBLIC ${needed})
  if(arg_SMALL AND NOT LAMINA_HOST)
    target_compile_options(lamina_${name} PRIVATE $<$<CONFIG:Release>:-Os>)
  endif()
  foreach(library IN LISTS arg_USES)
    target_link_libraries(lamina_${name} PRIVATE $<BUILD_INTERFACE:${library}>)
  endforeach()
endfunction()
