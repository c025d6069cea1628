"""A model as an ONNX graph, which reads the columns, sends the rows down the trees, and decides."""
