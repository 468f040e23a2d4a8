lamina_library(import DEPENDS platform base ops kernels graph USES deps::protozero)
