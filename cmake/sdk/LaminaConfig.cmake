# Lamina's C runtime: the targets Lamina::c_runtime (shared) and Lamina::c_runtime_static.

if(TARGET Lamina::c_runtime)
  return()
endif()
get_filename_component(lamina_sdk "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(Lamina::c_runtime SHARED IMPORTED)
set_target_properties(Lamina::c_runtime PROPERTIES
                      IMPORTED_LOCATION "${lamina_sdk}/lib/liblamina_runtime.so.0"
                      IMPORTED_SONAME liblamina_runtime.so.0
                      INTERFACE_INCLUDE_DIRECTORIES "${lamina_sdk}/include")

add_library(Lamina::c_runtime_static STATIC IMPORTED)
set_target_properties(Lamina::c_runtime_static PROPERTIES
                      IMPORTED_LOCATION "${lamina_sdk}/lib/liblamina_runtime.a"
                      INTERFACE_INCLUDE_DIRECTORIES "${lamina_sdk}/include"
                      INTERFACE_LINK_LIBRARIES "stdc++;m;dl;pthread")
unset(lamina_sdk)
