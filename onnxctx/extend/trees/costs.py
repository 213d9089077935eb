"""What the parts of each strategy cost, in nanoseconds on one thread.

``benchmarks/tree_costs.py`` derives these numbers. Only their ratios matter, and a wrong one costs only time.
"""

# For each call in onnxruntime.
OPERATOR = 500  # One more node in the graph.
MASKED_CALL = 170_000
MASKED_SPLIT_PER_CALL = 51
TABLE_CALL = 72_000
TABLE_BIT_PER_CALL = 17

# For each row, in a tree operator.
WALKED_LEVEL = 5.6
SEVERAL_TARGETS = 2.8  # More for each tree, if the operator has several outputs.
GATHERED_LEAF = 13
FILLED_COLUMN = 3.2  # Replacing NaN in one column.
LIKELIER_LEVEL = 2.5  # What one level saves once its likelier child is on the false branch.

# For each row, with bit masks or truth tables.
TRANSPOSED_COLUMN = 7.8
LOOK_UP = 1.4  # One number of one tree's leaf.
MASKED_COLUMN = 11
MASKED_TREE = 0.95
MASKED_SPLIT = 0.05
TABLE_TEST = 0.04  # One distinct test.
TABLE_BIT = 0.07  # One test of one tree.

# For each row and each step of a tree, in OpenVINO.
PORTABLE_LEVEL = 3.9
PORTABLE_SPLIT = 0.63
PORTABLE_BIT = 0.6
