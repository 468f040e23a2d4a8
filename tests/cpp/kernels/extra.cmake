# The harness touches every element many times, so unlike the tests it is optimised.
set_source_files_properties(kernels/variant_check.cc kernels/guarded_memory.cc kernels/case_random.cc
                            PROPERTIES COMPILE_OPTIONS -O1)
