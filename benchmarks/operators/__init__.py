"""Every operator, in its main forms, beside ONNX Runtime."""
