lamina_library(graph DEPENDS ops)
