"""Turn a sentence encoder into a classifier with an adjustable temperature, and verify it against numpy.

It downloads Xenova/all-MiniLM-L6-v2 (90 MB) from Hugging Face, and needs huggingface-hub and tokenizers 1.0. The
example sentences are model-written and model-labelled.
"""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer

import onnxctx
from onnxctx import OnnxContext, Value, op

TOPICS = {
    "cooking": ["Simmer the sauce for an hour.", "This bread needs more salt.", "Chop two onions and fry them."],
    "sport": ["She scored in the last minute.", "Our team lost the final.", "He runs a marathon every spring."],
    "weather": ["It will rain all weekend.", "A cold wind blew from the north.", "Expect fog in the morning."],
}
NEW = ["Bake the cake until it is golden.", "The goalkeeper saved a penalty.", "Snow is forecast for tonight."]

encoder_path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
encoder = onnxruntime.InferenceSession(encoder_path)
tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")).compile()  # it pads


def tokenize(sentences):
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    encoded = tokenizer.encode_batch(sentences)
    return {name: np.array([getattr(one, field) for one in encoded], np.int64) for name, field in fields.items()}


def pool(states, mask):
    """The mean of each sentence's token vectors, scaled to length 1. It works on arrays and on Values."""
    weights = mask[:, :, None].astype(np.float32)
    mean = (states * weights).sum(axis=1) / weights.sum(axis=1)
    return mean / np.linalg.norm(mean, axis=1, keepdims=True)


def embed(tokens):
    return pool(encoder.run(["last_hidden_state"], tokens)[0], tokens["attention_mask"])


labels, sentences = zip(*((topic, text) for topic, texts in TOPICS.items() for text in texts), strict=True)
head = LogisticRegression(C=100).fit(embed(tokenize(sentences)), labels)

# Open the encoder at a current opset, and add the pooling, the head and the temperature to its graph.
ctx = OnnxContext.from_model(encoder_path, opset=21)
embedding = pool(Value(ctx, "last_hidden_state"), Value(ctx, "attention_mask"))
scores = onnxctx.call(head, "decision_function", embedding)
temperature = ctx.add_initializer(1.0, "temperature", dtype=scores.dtype)
ctx.make_input(temperature)
ctx.remove_output_variable("last_hidden_state")
ctx.add_output_variable(op.Softmax(scores / Value(ctx, temperature), axis=1), name="probabilities")
ctx.save("topics.onnx")


def in_numpy(temperature=1.0, **tokens):
    return softmax(head.decision_function(embed(tokens)) / temperature, axis=1)


tokens = tokenize(NEW)
print(onnxctx.verify("topics.onnx", in_numpy, tokens))
print(onnxctx.verify("topics.onnx", in_numpy, {**tokens, "temperature": np.array(0.25, scores.dtype)}))

model = onnxctx.load("topics.onnx")
usual, sharper = model.probabilities(tokens), model.probabilities(tokens, temperature=0.25)
for sentence, first, second in zip(NEW, usual, sharper, strict=True):
    print(f"{sentence} {head.classes_[first.argmax()]}: {first.max():.2f}, or {second.max():.2f} at temperature 0.25")
