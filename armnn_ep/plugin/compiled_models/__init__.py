"""Models with EPContext nodes, which hold compiled partitions."""
