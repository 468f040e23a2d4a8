# cmake -S examples/c -B build-example -DCMAKE_PREFIX_PATH=$PWD/build/sdk/x86_64
cmake_minimum_required(VERSION 3.16)
project(LaminaCExample LANGUAGES C)

set(CMAKE_C_STANDARD 99)
find_package(Lamina 0.1 CONFIG REQUIRED)

add_executable(run_model run_model.c)
target_link_libraries(run_model PRIVATE Lamina::c_runtime)

add_executable(run_model_static run_model.c)
target_link_libraries(run_model_static PRIVATE Lamina::c_runtime_static)
