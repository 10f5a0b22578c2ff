"""Work that is done on other threads and in other processes."""
