lamina_library(kernels DEPENDS ops)
