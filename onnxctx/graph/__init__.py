"""The port of ML.NET's OnnxContext: names, types, constants, nodes, models and files."""
