lamina_library(measure DEPENDS platform base ops kernels program runtime)
