# Builds against an installed Lamina:
#   cmake -S examples -B examples-build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build examples-build
cmake_minimum_required(VERSION 3.25)
project(LaminaExamples LANGUAGES CXX)

find_package(Lamina 0.1 REQUIRED)

add_executable(run_program run_program.cc)
target_link_libraries(run_program PRIVATE Lamina::runtime)

add_executable(profile_model profile_model.cc)
target_link_libraries(profile_model PRIVATE Lamina::compiler)

add_executable(custom_operator custom_operator.cc)
target_link_libraries(custom_operator PRIVATE Lamina::compiler)
