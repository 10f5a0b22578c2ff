"""The option `use_cpu`: the CPU provider checks a partition, and answers where the device should not."""
