lamina_library(tune DEPENDS platform base kernels program measure session text compiler)
