lamina_library(import DEPENDS graph USES deps::protozero)
