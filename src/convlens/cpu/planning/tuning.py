"""Every number that was tuned to a machine: two cores of a Zen 5, with 48 kB and 1 MB of cache each and 32 MB shared.

None of them bears on what is right. Costs are in cycles of one core.
"""

CACHE_LINE = 64
FMA_LATENCY = 4

# Each thread's working memory. With the FFT's spectra, it stays under the promised 16 MB a thread.
SCRATCH_BYTES = 10 << 20
# Behind it, the calling thread lists where each term of a window lies, for up to this many terms.
MOST_OFFSETS = 1 << 17

# What a block's buffers may take of the second-level cache, beside each family's other data.
DIRECT_BLOCK_BYTES = 256 << 10
LAYER_BLOCK_BYTES = 512 << 10
WINOGRAD_BLOCK_BYTES = GRADIENT_BLOCK_BYTES = 768 << 10
# The passes of a separable kernel over three axes meet in the last-level cache. Its first pass only reads the halo
# of its rows, which costs this share of computing it.
PASS_BUFFER_BYTES, ROW_HALO_COST = 8 << 20, 0.25
MOST_HALO_SHARE = 0.6  # with more, a second trip through memory is cheaper
# Weights of this size stay in the first-level cache, so a few pixels at a time can meet all of them.
L1_WEIGHTS_BYTES = 24 << 10
# A larger input or set of weights is prefetched, and more traffic than this goes to memory.
PREFETCH_FROM_BYTES = 8 << 20
LAST_CACHE_BYTES = 24 << 20
# A larger result has left the cache by the time anyone reads it, so it is stored past the cache.
NONTEMPORAL_FROM_BYTES = 48 << 20

# How far ahead each loop prefetches, in bytes.
SWEEP_PREFETCH = 512
SHORT_ROW_BYTES = 4096  # rows up to this length are prefetched a whole tile's height ahead
DEPTHWISE_PREFETCH = 2 << 10
GEMM_RESULTS_PREFETCH, GEMM_WEIGHTS_PREFETCH = 8 << 10, 16 << 10
# A box's rows are too short for the CPU to see a stream in them, so a copy prefetches this many ahead.
COPY_PREFETCH_ROWS = 4

# Less work than this does not repay a thread's start.
CYCLES_PER_THREAD = 20_000
# Python gets to see Ctrl-C after this much work a thread: about 20 ms.
CYCLES_PER_SLICE = 60_000_000
# A worker yields its core this many times, about 0.1 ms, before it goes to sleep.
SPIN_COUNT = 400
# The caller waits about as long for the last task before it yields, since another process may then keep the core.
POLLS_BEFORE_YIELD = 200_000
# A task is short enough for Ctrl-C, and for threads to finish together; small calls still get a few each.
LONGEST_TASK, SHORTEST_TASK, FEWEST_TASKS = 1_500_000, 20_000, 24
# Under a tall kernel a task may be this long, since short blocks would load the same rows again and again.
LONGEST_TALL_TASK = 30_000_000

FOLD_FROM_OUTPUTS, MOST_FOLDED_TAPS = 4 << 20, 11
# From this many taps, a box repays its own passes, and a kernel of one row repays the low-rank method.
FEWEST_BOX_ROWS, FEWEST_BOX_COLUMNS, FEWEST_ROW_TAPS = 17, 9, 9
BOX_ROW_BYTES = 16 << 10
# Rows that a tile may read from memory at once.
MOST_STREAMS = 16
# A smaller result does not repay the search for whole weights, or their own loops.
WHOLE_FROM_OUTPUTS = 1 << 14
# From this many taps, a 1-D kernel may repay the FFT as a matrix.
LONG_FROM_TAPS = 128
# So may a thin kernel of more axes: from this length, and from so many times the taps of its cross-section.
THIN_FROM_TAPS, THIN_FROM_RATIO = 2048, 16
# From this many planes on, a deep kernel's depth makes better rows.
DEEP_FROM_TAPS = 128
# A larger kernel may repay an FFT over three axes, which needs its depth as the batch.
VOLUME_FROM_TERMS = 256
# In a batch of so many planes that are no wider than this, the batch makes better columns.
FEWEST_PATCHES, WIDEST_PATCH = 64, 5
# The passes of a smaller kernel save less than their way through a buffer costs.
FEWEST_TERMS_SPLIT = 28
WIDEST_ROW_BYTES = 16 << 10
# In a narrower padded image, cutting off the edges costs more than copying the interior too.
NARROWEST_CUT_VECTORS, NARROWEST_CUT_TILES, NARROWEST_CUT_KERNELS = 16, 6, 16
# The pixels of a block: fewer do not repay fetching the weights, or adding a gradient's block to the others.
LAYER_PIXELS = (96, 1024)
WINOGRAD_MOST_TILES = 96
FEWEST_GRADIENT_PIXELS = 256
# A sum of fewer terms than this is over before its last results are stored.
SHORT_SUM_TERMS = 64
# With fewer uses than this, weights that are too large to keep do not repay a packed copy.
STREAMED_PIXELS, STREAMED_TILES = 512, 64
# With shorter runs of channels, packing them as they are needed costs more than it saves.
FEWEST_STREAMED_CHANNELS = 32
# Transformed weights over this size are dearer to keep for a call than to make again for each of a few blocks.
HEAVY_WEIGHTS_BYTES, HEAVY_STREAMED_TILES = 2 << 20, 256
# The tallest tile of each width, since each pixel takes an address register too, and LLVM spills a taller one's sums.
# A wider panel's block of weights leaves the first-level cache.
TALLEST_TILES = (10, 8, 6, 6, 6)
# An integer pixel that is loaded more often than this is converted once, into a buffer.
MOST_CONVERSIONS = 12

CACHED_BYTE, MEMORY_BYTE = 0.06, 0.17  # read or written, within the last-level cache and beyond it
L2_LINE = 2.5  # a line from the second-level cache
COPIED_VECTOR = 3.0  # through a thread's buffer
SHUFFLED_VECTOR = 8.0  # the same, when its lanes have to change places
PICKED_VECTOR = 4.5  # each vector that one is picked out of
SINGLE_VALUE = 1.2  # a value on its own
RUN_START = 6.0  # starting a row, or a pixel, of such a copy
TASK_START = 500.0
PACKED_BYTE = 2.0  # of weights that NumPy has to put in order
STREAMED_BYTE = 0.1  # of weights that a task packs for itself
PYTHON_STEP = 100_000.0
# A smaller saving is not worth looking for a kernel's rank.
RANK_SEARCH = 4000
# The FFT takes ten times as long to compile as 1-D passes, so it must save this share of them, or this many cycles.
FFT_LEAD, FFT_LEAD_CYCLES = 0.25, 1_500_000

JOINED_PAIRS = 1.08  # what a sum in pairs of terms costs, beside a plain one
# In Winograd's transforms: a vector of inputs, a vector of products, and the start of a piece.
WINOGRAD_INPUT, WINOGRAD_PRODUCT, WINOGRAD_PIECE = 3.0, 4.0, 10.0
# Each block fetches the weights: a byte of up to this many from the second-level cache, or else from the last.
NEAR_WEIGHTS_BYTES, NEAR_WEIGHTS_BYTE, FAR_WEIGHTS_BYTE = 512 << 10, 0.003, 0.02
# The share of a task's time for which the other threads are idle at the end of a call.
LAST_TASK = 0.2

FFT_CACHED_POINTS = 256  # of a transform, that stay in the first-level cache
# Transforms slow down from these sizes of a plane, and of a band of rows, on.
FFT_PLANE_BYTES, FFT_BAND_BYTES = 128 << 10, 16 << 10
FFT_NEAR_SPECTRA_BYTES = 512 << 10  # more leave the second-level cache
# From a result of this size on, tiles are prefetched, so many times as fast as their transforms advance.
LOOKAHEAD_FROM_BYTES, LOOKAHEAD_HASTE = 4 << 20, 1.25
FFT_MEMORY_SHOWN = 0.4  # the share of the time for memory that those prefetches do not hide
FFT_FAR_ROW = 25.0  # the part lines at the ends of such a tile's row
FFT_DOUBLING = 1.1  # a vector of complex points through each doubling of a transform's size
FFT_TRANSPOSE = 0.16  # and through the transposition, for each byte of a vector
FFT_PLANES = 20.0  # and to and from the last-level cache, where a volume's tile lies
FFT_PRODUCT, FFT_FAR_PRODUCT = 4.0, 7.0  # and times a kernel's spectrum, if that is near and if not
FFT_LEVELS = 50.0  # and through the search and sums that a kernel in pieces needs
# What plain sums may cost to save one transform of a level, for each of its vectors.
FFT_LEVEL_BUDGET = 24
# Those plain sums: a patch, each scan, and each stack of pixels that it finds.
FALLBACK_PATCH, FALLBACK_SCAN, FALLBACK_STACK = 150, 10, 20
# A smaller kernel never repays a tile that all threads share.
LARGE_FFT_FROM_TERMS = 64 * 64
# There, a vector of complex points on its way through a band of rows, and along a line, beside the butterflies.
LARGE_FFT_ROW, LARGE_FFT_LINE = 55.0, 20.0
# With more levels than this below the first, own tiles are quicker, unless they cost so many times as much.
LARGE_FFT_MANY_LEVELS = 4
LARGE_FFT_STEP = 300_000.0  # Python's share of one step of such a tile, during which the other threads wait
