lamina_library(api DEPENDS platform base program session remote text graph import compiler report)
