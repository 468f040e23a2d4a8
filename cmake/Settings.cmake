if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "Lamina needs GCC 12 or later, or Clang; this is GCC ${CMAKE_CXX_COMPILER_VERSION}.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# The hot loops are vectorised by hand, so -O3 would only cost build time and binary size.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# Most of a build is spent reading the same headers, so files are compiled several at a time.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several source files as one")

find_program(LAMINA_CCACHE ccache)
if(LAMINA_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # The base directory lets checkouts in different folders share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${LAMINA_CCACHE})
endif()

# Tables of definitions name only the fields that they set, hence the one exception.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)
if(ANDROID)
  # Newer phones have pages of 16 KiB, which the NDK aligns for by itself only from r28.
  add_link_options(-Wl,-z,max-page-size=16384)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports overlaps inside std::string that cannot happen.
  add_compile_options(-Wno-restrict)
endif()
# How wide vectors are passed does not matter, since none crosses between instruction sets.
add_compile_options(-Wno-psabi)
if(LAMINA_WERROR)
  add_compile_options(-Werror)
endif()
# The SIMD sources are the only object libraries.
set(is_simd "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,OBJECT_LIBRARY>")
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Folded and packed weights must not depend on the host, so plain code rounds every product, as it
  # does on x86-64, whose baseline has no fused multiply-add.
  add_compile_options("$<$<NOT:${is_simd}>:-ffp-contract=off>")
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # To store two pointers at once, these keep them in one pool for the whole file. A cut-down runtime
  # would then link every function that the pool names.
  add_compile_options("$<$<NOT:${is_simd}>:-fno-tree-slp-vectorize>")
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT LAMINA_HOST)
  # Padding plain code would only make it larger. Its loops stay aligned.
  add_compile_options("$<$<NOT:${is_simd}>:-fno-align-functions;-fno-align-jumps>")
  # Optimising across files takes a fifth off a cut-down runtime. Nothing else repays the slow link.
  add_compile_options("$<$<NOT:${is_simd}>:-flto;-ffat-lto-objects>")
  add_link_options(-fno-lto)
  set(lamina_shrinking_options -flto -flto-partition=one -ffat-lto-objects -ffunction-sections -fdata-sections)
endif()
if(LAMINA_SANITIZE)
  add_compile_options(-fsanitize=${LAMINA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LAMINA_SANITIZE})
  # Unrolled tiles with a scope for every vector would take minutes to instrument.
  add_compile_options("$<${is_simd}:-DLAMINA_SANITIZED>")
  if(LAMINA_SANITIZE MATCHES address)
    add_compile_options("$<${is_simd}:-fno-sanitize-address-use-after-scope>")
  endif()
endif()
if(LAMINA_FUZZERS)
  # Vector kernels take the same path whatever their data, so tracing them would only cost time.
  add_compile_options("$<$<NOT:${is_simd}>:-fsanitize=fuzzer-no-link>")
  if(LAMINA_TESTS)
    # These traces pay only in a long run, and would double the time of the tests beside the fuzzers.
    add_compile_options("$<$<NOT:${is_simd}>:-fno-sanitize-coverage=trace-cmp,indirect-calls,stack-depth>")
  endif()
endif()
