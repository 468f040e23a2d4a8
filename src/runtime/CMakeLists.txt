lamina_library(runtime DEPENDS platform base ops kernels program)
