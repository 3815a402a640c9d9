"""From a problem to the cheapest method on this CPU: the cost model and the tiles. No clock is ever read."""
