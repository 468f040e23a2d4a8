# The harness touches every element many times, so unlike the tests it is optimised.
set_source_files_properties(kernels/variant_check.cc kernels/guarded_memory.cc kernels/case_random.cc
                            PROPERTIES COMPILE_OPTIONS -O1)

# qemu's default processor has every optional instruction. These lack i8mm, and all of them.
if(CMAKE_CROSSCOMPILING_EMULATOR MATCHES "qemu-aarch64")
  foreach(cpu IN ITEMS cortex-a76 cortex-a53)
    add_test(NAME kernels-${cpu} COMMAND kernels_test --gtest_brief=1
             --gtest_filter=*QuantizedEngines*:*BlockEngines*:PairVariants*)
    set_tests_properties(kernels-${cpu} PROPERTIES ENVIRONMENT QEMU_CPU=${cpu})
  endforeach()
endif()
