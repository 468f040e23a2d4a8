lamina_library(import DEPENDS platform base kernels graph USES deps::protozero)
