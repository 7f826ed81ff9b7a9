"""Every public call on inputs drawn from a seed, beside its best peer and its floor."""
