lamina_library(platform)
target_link_libraries(lamina_platform PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
