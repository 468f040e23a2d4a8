lamina_library(runtime DEPENDS platform base kernels program)
