"""The explorer page: a loopback server that computes, and static files that only draw."""
