lamina_library(api DEPENDS platform base program measure session text graph import compiler tune report
               LINKS remote data)
