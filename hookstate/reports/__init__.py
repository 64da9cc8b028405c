"""What stored state means, put for people and gateways. The API, page and commands share it."""
