lamina_library(session DEPENDS base measure)
