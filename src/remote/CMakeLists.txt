lamina_library(remote DEPENDS base session)
