target_link_libraries(compiler_test PRIVATE lamina_import lamina_runtime)
target_compile_definitions(compiler_test PRIVATE LAMINA_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
