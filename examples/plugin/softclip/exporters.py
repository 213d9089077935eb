import numpy as np

from onnxctx import exports

from . import SoftClip


@exports(SoftClip, "transform")
def _soft_clip(clip, x):
    return x.divide(clip.limit_).map(np.tanh).scale(clip.limit_)
