set_source_files_properties(ops/operator_list_test.cc PROPERTIES COMPILE_DEFINITIONS
                            LAMINA_OPERATOR_LIST="${PROJECT_SOURCE_DIR}/docs/operators.md")
