lamina_library(compiler DEPENDS base graph program)
