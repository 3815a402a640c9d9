"""How a result is cut into blocks, and how a block's window and results pass through buffers."""
