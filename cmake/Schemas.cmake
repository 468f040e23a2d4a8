include_guard(GLOBAL)

# flatc runs on the build machine, also when cross-compiling.
find_program(LAMINA_FLATC flatc NO_CMAKE_FIND_ROOT_PATH)
if(NOT LAMINA_FLATC)
  message(FATAL_ERROR "flatc is missing. Install flatbuffers-compiler, or run `make setup`.")
endif()

# What tools that read the sources need, without compiling anything.
add_custom_target(generated_sources)

# Makes NAME_generated.h from each NAME.fbs below the current folder, for `library` alone to include.
function(lamina_schemas library)
  file(GLOB_RECURSE schemas CONFIGURE_DEPENDS *.fbs)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  set(headers)
  foreach(schema IN LISTS schemas)
    cmake_path(GET schema STEM name)
    list(APPEND headers ${folder}/${name}_generated.h)
  endforeach()
  add_custom_command(OUTPUT ${headers} DEPENDS ${schemas} VERBATIM
                     COMMAND ${LAMINA_FLATC} --cpp --scoped-enums -o ${folder} ${schemas})
  add_custom_target(${library}_schemas DEPENDS ${headers})
  add_dependencies(${library} ${library}_schemas)
  add_dependencies(generated_sources ${library}_schemas)
  target_include_directories(${library} SYSTEM PRIVATE ${folder})
endfunction()
