lamina_library(cli DEPENDS api USES deps::cli11)
