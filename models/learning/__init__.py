"""Teaching new objects: labelled data in, one ONNX file out."""
