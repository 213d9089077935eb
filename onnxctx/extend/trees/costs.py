"""What the parts of each strategy cost in onnxruntime, in nanoseconds on one thread."""

OPERATOR = 500  # for each call
WALKED_TREE, WALKED_LEVEL = 5, 4.4  # for each row
SEVERAL_TARGETS, GATHERED_ROW = 20, 10  # more for each tree and row
MASKED_COLUMN, MASKED_TREE, MASKED_SPLIT = 20, 4, 0.16  # for each row
MASKED_CALL, MASKED_SPLIT_PER_CALL = 150_000, 50
