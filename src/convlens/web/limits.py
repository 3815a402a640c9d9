"""The server's limits. The command line and the library take more."""

MAX_PICTURE_BYTES = 200_000_000
MAX_PICTURE_PIXELS = 64_000_000
KEPT_PICTURES = 3
MAX_MODEL_BYTES = 500_000_000
KEPT_MODELS = 2
MAX_QUERY_BYTES = 4_000_000  # holds the largest kernel at full precision

MAX_KERNEL_SIDE = 255
MAX_BANK_WEIGHTS = 1_000_000
MAX_FILTERS = 1024
MAX_REACH = 4096  # of a dilated kernel, of the padding, and of a stride
MAX_CYCLES = 5e10  # by the planner's estimate: a wait of some 15 seconds
MAX_DOWNLOAD_VALUES = 256_000_000

# An ONNX model, on one picture.
MAX_LAYER_VALUES = 128_000_000
MAX_LAYER_OPERATIONS = 500_000_000_000  # multiply-adds: a wait of some 10 seconds
# A loop's work is known only by running it. Past the first limit, the list of layers goes without some sizes.
MAX_SIZING_SECONDS, MAX_LAYER_SECONDS = 5, 15

# A trained network. Its description is a few words that can ask for any size.
MAX_HEADER_BYTES = 8_000_000  # mostly class names
MAX_NOTATION_LETTERS = 10_000
MAX_LAYERS = 64
MAX_WINDOW_SIDE = 64
MAX_POOLED_CELLS = 256  # in all the pooling windows together, each of which is compiled cell by cell
MAX_PASS_VALUES = 16_000_000  # that one picture's pass holds
MAX_PASS_OPERATIONS = 2_000_000_000
