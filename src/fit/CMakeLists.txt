lamina_library(fit DEPENDS base ops kernels program session text graph import compiler api)
# Rounding weights is plain loops over large matrices, which GCC's -O2 would leave scalar.
target_compile_options(lamina_fit PRIVATE -ftree-vectorize)
