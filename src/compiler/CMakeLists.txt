lamina_library(compiler DEPENDS platform base ops kernels program graph)
