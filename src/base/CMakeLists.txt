lamina_library(base)
target_link_libraries(lamina_base PUBLIC Threads::Threads $<BUILD_INTERFACE:deps::fmt>)
set_source_files_properties(version.cc PROPERTIES
                            COMPILE_DEFINITIONS LAMINA_VERSION="${PROJECT_VERSION}")
