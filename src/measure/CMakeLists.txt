lamina_library(measure SMALL DEPENDS platform base ops kernels program runtime)
