lamina_library(graph DEPENDS base ops)
