"""Programs that use the provider as its users do. Each is one file that needs no checkout."""
