include(${PROJECT_SOURCE_DIR}/cmake/Schemas.cmake)

lamina_library(import DEPENDS platform base ops kernels graph USES deps::protozero deps::flatbuffers)
lamina_schemas(lamina_import)
# Otherwise FlexBuffers' parsing of strings, which is never reached, needs the compiled library.
target_compile_definitions(lamina_import PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
