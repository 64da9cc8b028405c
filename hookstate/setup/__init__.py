"""`hookstate setup`: registering a GitHub App through its manifest flow."""
