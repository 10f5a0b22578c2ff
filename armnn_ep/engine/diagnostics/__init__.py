"""What the options `debug` and `kernel_profiling` write."""
