"""What every sparse solver starts from: checks, setup, refits and probes."""
