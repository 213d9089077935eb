"""What the parts of each strategy cost in onnxruntime, in nanoseconds on one thread.

``benchmarks/tree_costs.py`` derives these numbers. Only their ratios matter, and a wrong one costs only time.
"""

# For each call.
OPERATOR = 500  # One more node in the graph.
MASKED_CALL = 150_000
MASKED_SPLIT_PER_CALL = 50
TABLE_CALL = 40_000
TABLE_BIT_PER_CALL = 10

# For each row, in a tree operator.
WALKED_TREE = 5
WALKED_LEVEL = 4.4
SEVERAL_TARGETS = 20  # More for each tree, if the operator has several outputs.
GATHERED_LEAF = 10
FILLED_COLUMN = 8  # Replacing NaN in one column.
LIKELIER_LEVEL = 1.2  # What one level saves once its likelier child is on the false branch.

# For each row, with bit masks or truth tables.
TRANSPOSED_COLUMN = 1
LOOK_UP = 1.1  # One number of one tree's leaf.
MASKED_COLUMN = 20
MASKED_TREE = 2
MASKED_SPLIT = 0.06
TABLE_TEST = 0.25  # One distinct test.
TABLE_BIT = 0.1  # One test of one tree.
