target_sources(opencl_test PRIVATE kernels/case_random.cc)
target_link_libraries(opencl_test PRIVATE lamina_compiler lamina_session)
set_tests_properties(opencl PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
