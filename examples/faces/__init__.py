"""Designed face features against a learned embedding, on ORL and LFW. For study, not for deciding who someone is."""
