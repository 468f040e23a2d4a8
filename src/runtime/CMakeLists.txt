lamina_library(runtime DEPENDS base program)
