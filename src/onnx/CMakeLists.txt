lamina_library(onnx DEPENDS graph USES deps::protozero)
