"""Records why ``PatchExtractor`` cannot be exported."""

from sklearn.feature_extraction.image import PatchExtractor

from onnxctx import refuses

refuses(
    PatchExtractor,
    "transform",
    because="it turns each image into many rows, at random places if max_patches is set, and a model answers one row "
    "with one row. Cut the patches first, and export the steps that follow.",
)
