# The tests that compile programs or count allocations are in api/.
target_link_libraries(capi_test PRIVATE lamina_session)
set_tests_properties(capi PROPERTIES WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
