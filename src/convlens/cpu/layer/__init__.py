"""The methods for CNN layers, whose vectors run across filters or channels."""
