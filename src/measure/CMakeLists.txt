lamina_library(measure DEPENDS base runtime)
