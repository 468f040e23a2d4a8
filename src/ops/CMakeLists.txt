lamina_library(ops DEPENDS base)
