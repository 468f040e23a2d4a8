lamina_library(api DEPENDS base import compiler report session remote)
