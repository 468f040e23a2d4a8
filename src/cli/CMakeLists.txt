lamina_library(cli DEPENDS base LINKS api fit USES deps::cli11 EXCLUDE "/main\\.cc$")
# CLI11 is large and runs once, so its speed matters less than its size and build time.
set_source_files_properties(parser.cc PROPERTIES COMPILE_OPTIONS -Os SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(lamina main.cc)
target_link_libraries(lamina PRIVATE lamina_cli)
