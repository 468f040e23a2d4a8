lamina_library(base SMALL DEPENDS platform USES deps::fast_float deps::utfcpp)
target_link_libraries(lamina_base PUBLIC $<BUILD_INTERFACE:deps::fmt>)
set_source_files_properties(version.cc PROPERTIES
                            COMPILE_DEFINITIONS LAMINA_VERSION="${PROJECT_VERSION}")
