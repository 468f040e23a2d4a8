find_package(GTest REQUIRED)

# One program per source folder, from tests/cpp/FOLDER. Tests are built without optimisation,
# which halves their build time; the code under test keeps its own flags.
set(test_folders ${lamina_folders})
if(LAMINA_HOST)
  list(APPEND test_folders opencl)  # Apart, since they alone need a driver.
endif()
add_custom_target(cpp_tests)
foreach(folder IN LISTS test_folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(NOT sources)
    continue()
  endif()
  add_executable(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE .)
  target_compile_options(${folder}_test PRIVATE -O0)
  target_link_libraries(${folder}_test PRIVATE $<TARGET_NAME_IF_EXISTS:lamina_${folder}> GTest::gmock GTest::gtest_main)
  set_target_properties(${folder}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(cpp_tests ${folder}_test)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  include(${folder}/extra.cmake OPTIONAL)
endforeach()

add_test(NAME layers COMMAND ${PROJECT_SOURCE_DIR}/scripts/check_layers.py)

# The longest start first, so that they do not end up running alone.
set_tests_properties(kernels PROPERTIES COST 100)
if(LAMINA_HOST)
  set_tests_properties(compiler PROPERTIES COST 100)
endif()
