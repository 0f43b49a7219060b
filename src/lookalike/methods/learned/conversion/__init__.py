"""One-time conversion of a publisher's tensors to int8 ONNX graphs. It is imported only for that."""
