lamina_library(text DEPENDS base USES deps::json)
