lamina_library(import DEPENDS graph kernels USES deps::protozero)
