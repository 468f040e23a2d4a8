# lamina_library(NAME [DEPENDS folder...] [USES third-party-target...] [EXCLUDE regex])
#
# Makes the static library lamina_NAME from every source below the current folder. DEPENDS names
# Lamina folders, which must already be defined: that is what keeps dependencies one-way.
function(lamina_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCLUDE" "DEPENDS;USES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${arg_EXCLUDE}")
  endif()
  if(NOT sources)
    return()
  endif()
  add_library(lamina_${name} STATIC ${sources})
  target_include_directories(lamina_${name} PUBLIC
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  foreach(folder IN LISTS arg_DEPENDS)
    if(TARGET lamina_${folder})
      target_link_libraries(lamina_${name} PUBLIC lamina_${folder})
    endif()
  endforeach()
  foreach(library IN LISTS arg_USES)
    target_link_libraries(lamina_${name} PRIVATE $<BUILD_INTERFACE:${library}>)
  endforeach()
endfunction()
