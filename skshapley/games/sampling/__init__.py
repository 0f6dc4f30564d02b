"""What every sampler shares: spending a budget over a game's parts, and telling the error."""
