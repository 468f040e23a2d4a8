lamina_library(base DEPENDS platform USES deps::fast_float deps::utfcpp)
target_link_libraries(lamina_base PUBLIC $<BUILD_INTERFACE:deps::fmt>)
set_source_files_properties(version.cc PROPERTIES
                            COMPILE_DEFINITIONS LAMINA_VERSION="${PROJECT_VERSION}")
if(NOT LAMINA_HOST)
  # On a device, fmt only words errors.
  set_source_files_properties(format.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>
                              SKIP_UNITY_BUILD_INCLUSION ON)
endif()
