lamina_library(api DEPENDS base onnx compiler report session remote)
