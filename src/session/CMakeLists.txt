lamina_library(session DEPENDS platform base ops kernels program runtime measure USES deps::utfcpp)
