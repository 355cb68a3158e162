"""The work between a command's flags and the library: choosing inputs, writing outputs, and handling signals."""
