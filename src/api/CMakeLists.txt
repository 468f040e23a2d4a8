lamina_library(api DEPENDS platform base program measure session text graph import compiler report
               LINKS remote data)
