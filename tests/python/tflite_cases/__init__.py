"""Small .tflite files, written with LiteRT's own schema, and LiteRT as their judge."""
