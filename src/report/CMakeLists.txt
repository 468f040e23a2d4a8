lamina_library(report DEPENDS base program measure session USES deps::json)
