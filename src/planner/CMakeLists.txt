lamina_library(planner DEPENDS base)
