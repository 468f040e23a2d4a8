lamina_library(report DEPENDS base program measure USES deps::json)
