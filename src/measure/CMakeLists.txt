lamina_library(measure DEPENDS platform base kernels program runtime)
