set_tests_properties(api PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
target_sources(api_test PRIVATE compiler/allocation_count.cc)
target_link_libraries(api_test PRIVATE lamina_capi)
