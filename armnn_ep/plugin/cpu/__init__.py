"""Sessions on the CPU provider: those of partitions, and the one that a program asked for."""
