find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT nanobind_ROOT)
  message(FATAL_ERROR "nanobind is missing. Run `${Python_EXECUTABLE} -m pip install nanobind`, "
                      "or choose another interpreter with -DPython_EXECUTABLE.")
endif()
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/lamina)

file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cc)
# nanobind uses the stable ABI only when a wheel asks for it, on Python 3.12 or later.
nanobind_add_module(lamina_python STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN lamina ${bindings})
target_link_libraries(lamina_python PRIVATE lamina_cli)
# Only the entry point is exported, so nothing here can clash with another extension's libraries.
target_link_options(lamina_python PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(lamina_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

# Only a wheel asks for this component. The agent goes where ssh:// and adb:// look for it.
add_dependencies(lamina_python lamina-agent)
install(TARGETS lamina_python ${lamina_agents} DESTINATION lamina COMPONENT python EXCLUDE_FROM_ALL)
if(LAMINA_AARCH64_AGENT)
  install(PROGRAMS ${LAMINA_AARCH64_AGENT} RENAME lamina-agent-aarch64 DESTINATION lamina
          COMPONENT python EXCLUDE_FROM_ALL)
endif()

# With links to the sources beside the extension, this build folder works as a PYTHONPATH.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/lamina
     lamina/*.py lamina/*.pyi lamina/*.css lamina/py.typed)
foreach(source IN LISTS sources)
  get_filename_component(folder ${package}/${source} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/lamina/${source} ${package}/${source} SYMBOLIC)
endforeach()
foreach(agent IN LISTS lamina_agents)
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${agent} ${package}/${agent} SYMBOLIC)
endforeach()

# The interpreter that `lamina sweep` tries first, so that the command works in this build folder.
file(GENERATE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/lamina-python CONTENT "#!/bin/sh
PYTHONPATH='${CMAKE_CURRENT_BINARY_DIR}'\${PYTHONPATH:+:$PYTHONPATH} exec '${Python_EXECUTABLE}' \"$@\"
" FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
