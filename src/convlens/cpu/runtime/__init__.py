"""What a compiled loop runs on: threads and memory."""
