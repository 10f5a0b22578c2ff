"""Runs ONNX's node tests and the real models through the provider, and writes the operator table."""
