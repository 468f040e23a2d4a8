include(${PROJECT_SOURCE_DIR}/cmake/Schemas.cmake)

lamina_library(program SMALL DEPENDS base ops kernels planner USES deps::flatbuffers)
lamina_schemas(lamina_program)
