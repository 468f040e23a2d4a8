lamina_library(planner SMALL DEPENDS base)
