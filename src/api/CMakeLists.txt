lamina_library(api DEPENDS platform base program session text graph import compiler report LINKS remote data)
