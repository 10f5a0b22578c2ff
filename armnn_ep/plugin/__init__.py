"""The only code that knows ONNX Runtime's C ABI."""
