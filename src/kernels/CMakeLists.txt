lamina_library(kernels DEPENDS platform base ops EXCLUDE "_simd\\.cc$")

# Each *_simd.cc file is compiled once per instruction set: see cpu/simd/dispatch.h.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(instruction_sets AVX512 AVX2 PORTABLE)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(instruction_sets NEON)
else()
  set(instruction_sets PORTABLE)
endif()
file(GLOB_RECURSE simd_sources CONFIGURE_DEPENDS *_simd.cc)
# These loops are left to the compiler, which needs to be told that they may be vectorised.
set_source_files_properties(cpu/typed/loops_simd.cc PROPERTIES COMPILE_OPTIONS
  "-fopenmp-simd;-ftree-vectorize;-fno-trapping-math;-fno-math-errno;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")
foreach(isa IN LISTS instruction_sets)
  string(TOLOWER lamina_kernels_${isa} objects)
  add_library(${objects} OBJECT ${simd_sources})
  target_compile_definitions(${objects} PRIVATE LAMINA_SIMD_${isa})
  target_link_libraries(${objects} PRIVATE lamina_ops deps::highway)
  target_sources(lamina_kernels PRIVATE $<TARGET_OBJECTS:${objects}>)
endforeach()
include(opencl/embed.cmake)
