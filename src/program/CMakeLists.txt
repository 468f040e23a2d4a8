lamina_library(program DEPENDS base ops kernels planner USES deps::flatbuffers)
