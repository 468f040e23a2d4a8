lamina_library(platform SMALL)
target_link_libraries(lamina_platform PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(io/host_lookup.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
