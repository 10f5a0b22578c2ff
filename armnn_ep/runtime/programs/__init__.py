"""Building OpenCL programs, and keeping their binaries."""
